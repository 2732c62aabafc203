"""The commands that give other agents, and people, a way in: serve, tokens, flags and mcp."""

import argparse
import hashlib
import os
import re
import signal
import sys
from contextlib import ExitStack, closing
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, urlsplit

from platformdirs import user_data_path

from memsys.cli.arguments import (
    Commands,
    Options,
    add_command,
    add_json,
    add_scope,
    add_store,
    existing_store,
    moment,
    scope_of,
    whole_number,
)
from memsys.cli.printing import print_json, print_json_file, print_table, say
from memsys.core.errors import InvalidInputError

if TYPE_CHECKING:
    from memsys.serve.tokens import TokenFile

_LINK_LIFE = timedelta(days=1)
_LOOPBACK = ("127.0.0.1", "::1", "localhost")


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "serve", serve, "memsys serve --user ana")
    _add_token_file(parser)
    parser.add_argument("--host", default=_LOOPBACK[0], help="default: this machine only")
    parser.add_argument("--port", type=whole_number, default=8765, help="default: 8765; 0 takes a free one")
    parser.add_argument("--url", type=_address, help="the address that others use, such as https://memory.example.com")
    parser.add_argument("--rate", type=whole_number, default=600, help="requests a minute per token; default: 600")
    parser.add_argument("--org", default="default")
    parser.add_argument("--user", help="print a review link for this person; on a terminal, default: default")

    about = "Create, list and revoke the server's tokens."
    tokens = commands.add_parser("tokens", help=about, description=about, epilog="Example: memsys tokens list")
    actions = tokens.add_subparsers(title="actions", metavar="ACTION", required=True)
    parser = create = add_command(actions, "create", create_token, "memsys tokens create --user ana --role agent")
    parser.add_argument("--role", default="person", choices=["person", "agent", "evaluation", "monitor"])
    parser.add_argument("--org", help="default: default")
    parser.add_argument("--user", help="default: default")
    parser.add_argument("--expires", type=moment, metavar="TIME", help="default: never")
    listing = add_command(actions, "list", list_tokens, "memsys tokens list --json")
    revoke = add_command(actions, "revoke", revoke_token, "memsys tokens revoke 5c0ffee15c0ffee1")
    revoke.add_argument("id")
    for parser in (create, listing, revoke):
        _add_token_file(parser)
        add_json(parser)

    parser = add_command(commands, "flags", export_flags, "memsys flags mistakes.jsonl")
    add_store(parser)
    parser.add_argument("file", type=Path, nargs="?", help="default: print them")
    parser.add_argument("--org", help="default: all")
    parser.add_argument("--user", help="default: all")

    parser = add_command(commands, "mcp", mcp, "memsys mcp --user ana --project shop")
    add_store(parser)
    add_scope(parser)
    parser.add_argument("--consent", action="store_true", help="keep sensitive data; the model cannot grant this")


def serve(options: Options) -> None:
    """Serve the HTTP API and the review page."""
    from memsys.core.clock import now
    from memsys.core.records import Scope
    from memsys.engine import Config
    from memsys.serve.app import create_app, listen, server_for
    from memsys.serve.service import Service

    if not options.rate:
        raise InvalidInputError("--rate must be 1 or more")
    reviewer = Scope(org=options.org, user="default" if options.user is None else options.user)
    # So that a service manager's stop, which the server passes on when it is done, also runs the clean-up below.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with ExitStack() as stack:
        listener = stack.enter_context(listen(options.host, options.port))
        tokens = _token_file(options)
        service = stack.enter_context(closing(Service(options.store, Config.load(options.config), tokens)))
        print("Loading the models...", file=sys.stderr)
        service.memory.warm_up()
        service.start_sweeping()
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(options.host, options.host)
        url = options.url or f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        server = server_for(create_app(service, options.rate, url))
        if options.host not in _LOOPBACK and not url.startswith("https://"):
            print("memsys: warning: tokens cross the network unencrypted; use a TLS proxy and --url", file=sys.stderr)
        print(f"Serving {service.store.name} at {url}")
        # Unasked, a link is printed only for a person to see, and never into a log.
        if options.user or sys.stdout.isatty():
            _, secret = tokens.create("person", reviewer.owner, now() + _LINK_LIFE, save=False)
            print(f"Review page of {reviewer.user}, for a day or until this server stops:\n{url}/#token={secret}")
        else:
            print(f"Tokens are read from {tokens.path}; make one with `memsys tokens create`.")
        server.run([listener])


def create_token(options: Options) -> None:
    """Print a new token, which is shown only this once. A running server accepts it at once."""
    from memsys.core.clock import now
    from memsys.core.records import Scope
    from memsys.serve.tokens import OWNING_ROLES

    given = {name: getattr(options, name) for name in ("org", "user") if getattr(options, name) is not None}
    if given and options.role not in OWNING_ROLES:
        raise InvalidInputError(f"a token with the role {options.role} has no org or user")
    if options.expires and options.expires <= now():
        raise InvalidInputError("--expires lies in the past")
    owner = Scope(**{"user": "default"} | given).owner if options.role in OWNING_ROLES else None
    tokens = _token_file(options)
    token, secret = tokens.create(options.role, owner, options.expires)
    say(token.model_dump(mode="json", exclude={"hash"}) | {"token": secret}, secret, options.json)
    if not options.json:
        link = " For the review page, add /#token=TOKEN to the server's address." * (token.role == "person")
        print(f"Created the {token.role} token {token.id} in {tokens.path}.{link}", file=sys.stderr)


def list_tokens(options: Options) -> None:
    """List the tokens that are valid, without their secrets."""
    tokens = _token_file(options).live()
    if options.json:
        print_json([token.model_dump(mode="json", exclude={"hash"}) for token in tokens])
        return
    rows = (
        (one.id, one.role, one.org or "", one.user or "", one.created.date(), one.expires.date() if one.expires else "")
        for one in tokens
    )
    print_table(("id", "role", "org", "user", "created", "expires"), rows)


def revoke_token(options: Options) -> None:
    """End a token. A running server refuses it at once."""
    _token_file(options).revoke(options.id)
    say({"revoked": options.id}, f"Revoked {options.id}.", options.json)


def export_flags(options: Options) -> None:
    """Write the mistakes that people flagged on the review page as labelled cases."""
    from memsys.core.files import replacing
    from memsys.engine import Config, Store
    from memsys.serve.cases import cases

    with closing(Store.open(existing_store(options.store), Config.load(options.config))) as store:
        owners = [(org, user) for org, user in store.owners() if options.org in (None, org)]
        data = cases(store, [owner for owner in owners if options.user in (None, owner[1])])
    if not data:
        print("Nothing is flagged, so nothing was written.", file=sys.stderr)
    elif options.file is None:
        print_json_file(data)
    else:
        with replacing(options.file) as partial:
            partial.write_bytes(data.encode())
        print(f"Written to {options.file}. It holds people's memories: read it before you share it.")


def mcp(options: Options) -> None:
    """Give an MCP client one person's memory, over standard input and output."""
    from memsys.engine import Memory
    from memsys.serve.tools import create_server

    scope = scope_of(options)
    with Memory.open(options.store, options.config) as memory:
        create_server(memory, scope, consent=options.consent).run("stdio")


def _add_token_file(parser: argparse.ArgumentParser) -> None:
    add_store(parser)
    parser.add_argument(
        "--tokens",
        default=os.environ.get("MEMSYS_TOKENS"),
        metavar="FILE",
        help="default: $MEMSYS_TOKENS, or STORE.tokens; for PostgreSQL, a file in your data folder",
    )


def _token_file(options: Options) -> "TokenFile":
    from memsys.serve.tokens import TokenFile

    store = options.store
    if "://" in store:
        store = user_data_path("memsys", appauthor=False) / f"postgresql-{_store_key(store)}"
    return TokenFile(Path(options.tokens or f"{store}.tokens"))


def _store_key(url: str) -> str:
    """Differs between stores, so that one's tokens never open another; a new role or password changes nothing."""
    place, _, query = re.sub(r"^\w+://([^/]*@)?", "", url).partition("?")
    given = dict(parse_qsl(query))
    parts = [place, *(given.get(name, "") for name in ("host", "hostaddr", "port", "dbname", "service"))]
    return hashlib.sha256("\n".join([*parts, given.get("schema", "memsys")]).encode()).hexdigest()[:12]


def _address(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname or any(mark in text for mark in "@?#"):
        raise argparse.ArgumentTypeError("give an address such as https://memory.example.com")
    return text.rstrip("/")

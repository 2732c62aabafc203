"""The commands that let other agents, and people, reach a store: serve, tokens, flags and mcp."""

import gc
import signal
import sys
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal
from urllib.parse import urlsplit

from platformdirs import user_data_path
from typer import BadParameter, Option

from memsys.cli.arguments import Json, OutputFile, PersonOptions, StoreOptions, store_key, time_option
from memsys.cli.parsing import Commands
from memsys.cli.printing import print_error, print_json, print_or_save, print_table, say
from memsys.core.clock import now
from memsys.core.errors import InvalidInputError
from memsys.core.locations import is_url

if TYPE_CHECKING:
    from memsys.serve.tokens import TokenFile

_LINK_LIFE = timedelta(days=1)
_LOOPBACK = ("127.0.0.1", "::1", "localhost")

commands = Commands("Connect agents and people")
token_actions = commands.group("tokens", "list", help="Create, list and revoke the server's tokens.")


@dataclass(frozen=True)
class ServerOptions(StoreOptions):
    tokens: Annotated[
        str | None,
        Option(envvar="MEMSYS_TOKENS", help="default: STORE.tokens; for PostgreSQL, a file in your data folder"),
    ] = None

    def token_file(self) -> "TokenFile":
        """Each store has its own, so that one's tokens never open another."""
        from memsys.serve.tokens import TokenFile

        stem: str | Path = self.location
        if is_url(stem):
            stem = user_data_path("memsys", appauthor=False) / f"postgresql-{store_key(self.location)}"
        return TokenFile(Path(self.tokens or f"{stem}.tokens"))


def _address(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname or any(mark in text for mark in "@?#"):
        raise BadParameter("give an address such as https://memory.example.com")
    return text.rstrip("/")


@commands.add("serve", "--user ana")
def serve(
    options: ServerOptions,
    host: Annotated[str, Option(help="the default is for this machine only")] = _LOOPBACK[0],
    port: Annotated[int, Option(min=0, metavar="N", help="0 takes a free one")] = 8765,
    url: Annotated[str | None, Option(parser=_address, metavar="ADDRESS", help="the address that others use")] = None,
    rate: Annotated[int, Option(min=1, metavar="N", help="requests a minute per token")] = 600,
    org: str = "default",
    user: Annotated[str | None, Option(help="print a review link for this person; on a terminal: default")] = None,
) -> None:
    """Serve the HTTP API and the review page."""
    from memsys.core.records import Scope
    from memsys.engine import Config
    from memsys.serve.http.app import create_app, listen, server_for
    from memsys.serve.http.service import Service

    reviewer, tokens = Scope(org=org, user="default" if user is None else user), options.token_file()
    # The server raises a service manager's SIGTERM again when it is done. The clean-up below must still run.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with ExitStack() as stack:
        listener = stack.enter_context(listen(host, port))
        service = stack.enter_context(closing(Service(options.location, Config.load(options.config), tokens)))
        print("Loading the models...", file=sys.stderr)
        service.memory.warm_up()
        service.start_sweeping()
        shown = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        url = url or f"http://{f'[{shown}]' if ':' in shown else shown}:{listener.getsockname()[1]}"
        server = server_for(create_app(service, rate, url))
        if host not in _LOOPBACK and not url.startswith("https://"):
            print_error("warning: tokens cross the network unencrypted; use a TLS proxy and --url")
        print(f"Serving {service.store.name} at {url}")
        # Without --user, a link is printed only to a terminal, so that it never reaches a log.
        if user or sys.stdout.isatty():
            _, secret = tokens.create("person", reviewer.owner, now() + _LINK_LIFE, save=False)
            print(f"Review page of {reviewer.user}, for a day or until this server stops:\n{url}/#token={secret}")
        else:
            print(f"Tokens are read from {tokens.path}; make one with `memsys tokens create`.")
        gc.freeze()  # all that is loaded by now stays, so no collection need go through it
        server.run([listener])


@token_actions.add("create", "--user ana --role agent")
def create_token(
    options: ServerOptions,
    role: Literal["person", "agent", "evaluation", "monitor"] = "person",
    org: Annotated[str | None, Option(help="default: default")] = None,
    user: Annotated[str | None, Option(help="default: default")] = None,
    expires: Annotated[datetime | None, time_option("default: never")] = None,
    json: Json = False,
) -> None:
    """Print a new token, which is shown only this once. A running server accepts it at once."""
    from memsys.core.records import Scope
    from memsys.serve.tokens import OWNING_ROLES

    given = {name: value for name, value in (("org", org), ("user", user)) if value is not None}
    if given and role not in OWNING_ROLES:
        raise InvalidInputError(f"a token with the role {role} has no org or user")
    if expires and expires <= now():
        raise InvalidInputError("--expires lies in the past")
    owner = Scope(**{"user": "default"} | given).owner if role in OWNING_ROLES else None
    tokens = options.token_file()
    token, secret = tokens.create(role, owner, expires)
    say(token.model_dump(mode="json", exclude={"hash"}) | {"token": secret}, secret, json)
    if not json:
        link = " For the review page, add /#token=TOKEN to the server's address." if role == "person" else ""
        print(f"Created the {role} token {token.id} in {tokens.path}.{link}", file=sys.stderr)


@token_actions.add("list", "--json")
def list_tokens(options: ServerOptions, json: Json = False) -> None:
    """List the tokens that are valid, without their secrets."""
    tokens = options.token_file().live()
    if json:
        print_json([token.model_dump(mode="json", exclude={"hash"}) for token in tokens])
        return
    rows = (
        (one.id, one.role, one.org or "", one.user or "", one.created.date(), one.expires.date() if one.expires else "")
        for one in tokens
    )
    print_table(("id", "role", "org", "user", "created", "expires"), rows)


@token_actions.add("revoke", "5c0ffee15c0ffee1")
def revoke_token(id: str, options: ServerOptions, json: Json = False) -> None:
    """End a token. A running server refuses it at once."""
    options.token_file().revoke(id)
    say({"revoked": id}, f"Revoked {id}.", json)


@commands.add("flags", "mistakes.jsonl")
def export_flags(
    options: StoreOptions,
    file: OutputFile = None,
    org: Annotated[str | None, Option(help="default: all")] = None,
    user: Annotated[str | None, Option(help="default: all")] = None,
) -> None:
    """Write the mistakes that people flagged on the review page as labelled cases."""
    from memsys.serve.cases import cases

    with options.open(any_embedder=True) as memory:
        owners = [one for one in memory.store.owners() if org in (None, one[0]) and user in (None, one[1])]
        data = cases(memory.store, owners)
    if not data:
        print("Nothing is flagged, so nothing was written.", file=sys.stderr)
        return
    print_or_save(data, file)
    if file:
        print(f"Written to {file}. It holds people's memories: read it before you share it.")


@commands.add("mcp", "--user ana --project shop")
def mcp(
    person: PersonOptions,
    consent: Annotated[bool, Option("--consent", help="keep sensitive data; the model cannot grant this")] = False,
) -> None:
    """Give an MCP client one person's memory, over standard input and output."""
    from memsys.serve.mcp import create_server

    scope = person.scope
    with person.open(create=True) as memory:
        create_server(memory, scope, consent=consent).run("stdio")

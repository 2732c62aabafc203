"""Whose memory a Hermes session reads and writes."""

from pathlib import Path
from urllib.parse import quote

from pydantic import BaseModel

from memsys.core.digests import digest
from memsys.core.records import MAX_NAME_CHARS, Owner, Scope

LOCAL_USER = "default"
# Only at this machine's own keyboard does a session with no user have a known one.
LOCAL_PLATFORMS = ("cli", "tui", "desktop", "acp")


class HermesCaller(BaseModel, frozen=True):
    """What Hermes tells a provider about an agent. None of it comes from the model."""

    platform: str = "cli"
    session_id: str = ""
    user_id: str = ""
    user_id_alt: str = ""
    chat_id: str = ""
    chat_type: str = "dm"
    thread_id: str = ""
    gateway_session_key: str = ""
    agent_identity: str = ""
    agent_context: str = "primary"
    author_id: str = ""
    """Who wrote this turn, if Hermes says."""
    author_is_bot: bool = False

    @property
    def is_guest(self) -> bool:
        """Whether a bot speaks, or a person in a session that is someone else's."""
        is_other = bool(self.user_id) and self.author_id not in ("", self.user_id, self.user_id_alt)
        return self.author_is_bot or (is_other and not self.is_shared)

    @property
    def is_shared(self) -> bool:
        """Whether several people speak in this session. Hermes then names only the first of them."""
        if self.chat_type == "dm":
            return False
        if self.gateway_session_key:
            return self.gateway_session_key.endswith(f":{self.thread_id or self.chat_id}")
        return bool(self.thread_id)

    def scope(self, home: Path) -> Scope | None:
        """What this turn may read and change: nothing, for a guest."""
        return None if self.is_guest else self.host(home)

    def speaker(self, home: Path) -> Scope | None:
        """Who the turn's words are about, if that is one known person."""
        if self.author_is_bot or self.is_shared:
            return None
        return (self.model_copy(update={"user_id": self.author_id}) if self.is_guest else self).host(home)

    def host(self, home: Path) -> Scope | None:
        """Whose session it is. None if there is no telling, or if it is a machine's."""
        user = self._user()
        if user is None:
            return None
        is_named = self.agent_identity not in ("", "default", "custom")
        org = self.agent_identity if is_named else local_scope(home).org
        return Scope(org=_fitted(org), user=_fitted(user), session=_fitted(self.session_id.strip()) or None)

    def _user(self) -> str | None:
        if self.agent_context != "primary" or self.chat_type == "webhook" or self.platform == "cron":
            return None
        if not self.user_id.strip():
            return LOCAL_USER if self.platform in LOCAL_PLATFORMS and not self.chat_id else None
        # Escaping the separators keeps any two identities apart.
        platform, user, chat = (quote(part, safe="+@") for part in (self.platform, self.user_id, self.chat_id))
        if self.chat_type == "dm":
            return f"{platform}:{user}"
        if not chat:
            return None
        # A whole group reads the reply, so nothing said in private or in another group may reach it.
        return f"{platform}/{chat}" if self.is_shared else f"{platform}/{chat}:{user}"


def local_scope(home: Path) -> Scope:
    """The person at the keyboard. A profile is an organisation, so profiles that share a store stay apart."""
    return Scope(org=home.name if home.parent.name == "profiles" else "default", user=LOCAL_USER)


def owner_scope(owner: Owner) -> Scope:
    return Scope(org=owner[0], user=owner[1])


def _fitted(name: str) -> str:
    return name if len(name) <= MAX_NAME_CHARS else digest(name)

"""Each way in which a request fails, in words."""

from sits_bench.text import Text, _

_CAUSES: dict[str, Text] = {
    "aborted": _("the server aborted the reply"),
    "client_limit": _("the client ran out of files or ports"),
    "connect_failed": _("no connection"),
    "connect_timeout": _("no connection within --connect-timeout"),
    "disconnected": _("the connection was lost"),
    "empty_reply": _("the reply was empty"),
    "error_event": _("an error inside the reply"),
    "first_token_timeout": _("no token within --first-token-timeout"),
    "malformed_event": _("an event that is not a valid chunk"),
    "malformed_http": _("a reply that is not valid HTTP"),
    "no_finish_reason": _("the reply ended without a finish reason"),
    "oversized_event": _("an event of over 16 MiB"),
    "runaway_reply": _("the reply ran far past its limit"),
    "short_reply": _("the reply was shorter than the forced length"),
    "stall_timeout": _("no further token within --stall-timeout"),
    "timeout": _("no end within --timeout"),
}


def cause_words(cause: str) -> Text | str:
    return _CAUSES.get(cause) or cause.replace("http_", "HTTP ")

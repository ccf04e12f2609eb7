"""Dask's TLS settings, checked before use: its own complaints about them are tracebacks, after a wait."""

from distributed.security import Security

from paceline.runtime.errors import InputError


def check_address(address: str) -> None:
    if address.startswith("tls://"):
        _check_certificates("client")
    elif Security().require_encryption and not address.startswith("wss://"):
        raise InputError(
            f"Dask's configuration requires TLS, so {address} cannot be used: give tls://HOST:8786"
        )


def own_protocol() -> str:
    """For a cluster within this process."""
    if not Security().require_encryption:
        return "tcp"
    _check_certificates("scheduler", "worker", "client")
    return "tls"


def _check_certificates(*roles: str) -> None:
    for role in roles:
        keys = f"distributed.comm.tls.ca-file, .{role}.cert and .{role}.key in Dask's configuration"
        try:
            context = Security().get_connection_args(role)["ssl_context"]
        except OSError as error:
            raise InputError(f"the files for TLS cannot be used ({error}): check {keys}") from error
        if context is None:
            raise InputError(f"TLS needs a certificate for the {role}: set {keys}")

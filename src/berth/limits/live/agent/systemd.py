"""Sets a slice's properties in systemd, which would otherwise overwrite the cgroup's files, as after a reload."""

from typing import Any

from jeepney import DBusAddress, DBusErrorResponse, Message, Properties, new_method_call
from jeepney.io.blocking import DBusConnection, open_dbus_connection
from jeepney.wrappers import unwrap_msg

_SERVICE = "org.freedesktop.systemd1"
_MANAGER = DBusAddress("/org/freedesktop/systemd1", _SERVICE, f"{_SERVICE}.Manager")
_INFINITY = 2**64 - 1
_TIMEOUT = 5


class Systemd:
    """A D-Bus client for systemd. It connects to the system bus when a pod first needs it."""

    def __init__(self) -> None:
        self._connection: DBusConnection | None = None

    def set_properties(self, unit: str, wanted: dict[str, int | None]) -> bool:
        """Sets the unit's properties where they differ, and returns whether any did. Raises OSError."""
        (path,) = self._call(new_method_call(_MANAGER, "GetUnit", "s", (unit,)))
        properties, stale = Properties(DBusAddress(path, _SERVICE, f"{_SERVICE}.Slice")), []
        for name, value in wanted.items():
            variant = ("t", value or _INFINITY)
            if self._call(properties.get(name)) != (variant,):
                stale.append((name, variant))
        if stale:
            self._call(new_method_call(_MANAGER, "SetUnitProperties", "sba(sv)", (unit, True, stale)))  # until reboot
        return bool(stale)

    def _call(self, message: Message) -> Any:
        try:
            self._connection = self._connection or open_dbus_connection("SYSTEM")
            return unwrap_msg(self._connection.send_and_get_reply(message, timeout=_TIMEOUT))
        except (OSError, ValueError, RuntimeError, DBusErrorResponse) as error:
            if self._connection:
                self._connection.close()
            self._connection = None
            raise OSError(f"systemd, through D-Bus: {str(error) or 'no answer'}") from None

"""The `drain` updater: empties an old pool into a new one, and leaves its nodes cordoned for removal."""

from berth.upgrade.live.updaters.updater import Confirm, Updater


class DrainOnlyUpdater(Updater):
    retires = True

    async def mark(self, node: str) -> str:
        return ""

    async def update(self, node: str, mark: str, confirm: Confirm) -> None:
        return None

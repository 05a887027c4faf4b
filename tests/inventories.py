"""Reads objects into an Inventory, without preparing a cluster from them."""

from berth.config.target import Management
from berth.kube.read.files import fill_inventory, sourced_documents
from berth.kube.read.inventory import Inventory
from berth.progress import silent
from berth.runtime.client.credentials import find_context
from berth.runtime.informer.listing import inventory_of, list_documents


def read_inventory(paths, progress=silent):
    inventory = Inventory()
    fill_inventory(inventory, sourced_documents(paths, inventory, progress, inventory.add_all))
    return inventory


def read_live_inventory(target, progress):
    inventory = Inventory()
    return inventory_of(list_documents(find_context(target), Management(), progress, inventory), inventory)

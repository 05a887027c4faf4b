"""A CSI node plugin and its registrar in one program, which runs in a pod. A volume is an empty folder.

While the node has the file /var/lib/rig/driver-down it does not start. If that file appears, it crashes.
"""

import argparse
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

DOWN = Path("/rig/driver-down")
FIELD = descriptor_pb2.FieldDescriptorProto


def message_type(name, /, **fields):
    """A protobuf message with only the fields that are used here, each given as (number, type)."""
    file = descriptor_pb2.FileDescriptorProto(name=name, syntax="proto3")
    described = file.message_type.add(name=name)
    for key, (number, kind) in fields.items():
        described.field.add(name=key, number=number, type=kind, label=FIELD.LABEL_OPTIONAL)
    (pool := descriptor_pool.Default()).Add(file)
    return message_factory.MessageFactory(pool).GetPrototype(pool.FindMessageTypeByName(name))


TEXT, NUMBER = FIELD.TYPE_STRING, FIELD.TYPE_INT64
Empty = message_type("Empty")
PluginInfo = message_type("PluginInfo", type=(1, TEXT), name=(2, TEXT), endpoint=(3, TEXT), versions=(4, TEXT))
NodeInfo = message_type("NodeInfo", node_id=(1, TEXT), max_volumes_per_node=(2, NUMBER))
Publish = message_type("Publish", target_path=(4, TEXT))
Unpublish = message_type("Unpublish", target_path=(2, TEXT))


def serve(addresses, service, **methods):
    """Each method is given as its request's type, and a function that returns the reply or None."""

    def handler(request_type, answer):
        return grpc.unary_unary_rpc_method_handler(
            lambda request, _: (answer(request) or Empty()).SerializeToString(), request_type.FromString
        )

    handlers = grpc.method_handlers_generic_handler(service, {name: handler(*each) for name, each in methods.items()})
    server = grpc.server(ThreadPoolExecutor(4), [handlers])
    for address in addresses:
        server.add_insecure_port(address)
    server.start()
    return server


def main():
    parser = argparse.ArgumentParser()
    for flag in ("--name", "--node", "--limit", "--kubelet-registration-path", "--health-port"):
        parser.add_argument(flag, required=True)
    flags = parser.parse_args()
    while DOWN.exists():
        time.sleep(0.1)
    node = NodeInfo(node_id=flags.node, max_volumes_per_node=int(flags.limit))
    plugin = PluginInfo(type="CSIPlugin", name=flags.name, endpoint=flags.kubelet_registration_path, versions="1.0.0")
    _servers = (
        serve(
            ["unix:///csi/csi.sock", f"0.0.0.0:{flags.health_port}"],
            "csi.v1.Node",
            NodeGetInfo=(Empty, lambda _: node),
            NodeGetCapabilities=(Empty, lambda _: None),
            NodePublishVolume=(Publish, lambda request: Path(request.target_path).mkdir(exist_ok=True)),
            NodeUnpublishVolume=(Unpublish, lambda request: shutil.rmtree(request.target_path, ignore_errors=True)),
        ),
        serve(
            [f"unix:///registration/{flags.name}-reg.sock"],
            "pluginregistration.Registration",
            GetInfo=(Empty, lambda _: plugin),
            NotifyRegistrationStatus=(Empty, lambda _: None),
        ),
    )
    while not DOWN.exists():
        time.sleep(0.1)
    os._exit(1)  # leaves the sockets behind


if __name__ == "__main__":
    main()

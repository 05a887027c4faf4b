"""ImageLocality: prefers nodes that already have the pod's images."""

import numpy as np

from berth.cluster.index.arrays import Mask, Scores
from berth.kube.objects.shape import tagged
from berth.scheduling.cycle_state import CycleState
from berth.scheduling.framework import Plugin

_SMALLEST_THAT_COUNTS = 23 * 2**20
_LARGEST_PER_CONTAINER = 1000 * 2**20
_VOLUMES_COUNT_FROM = (1, 36)


class ImageLocality(Plugin):
    name = "ImageLocality"

    def score(self, state: CycleState, feasible: Mask) -> Scores | int:
        nodes, images = state.nodes, state.shape.images
        containers = len(images)
        if containers and state.pod.volume_images and state.config.kubernetes_version >= _VOLUMES_COUNT_FROM:
            images += tuple(map(tagged, state.pod.volume_images))

        def compute() -> Scores | int:
            present = [nodes.images[image] for image in images if image in nodes.images]
            if not present:
                return 0
            total = np.zeros(nodes.size, dtype=np.int64)
            for sizes in present:
                # Scaled by how widespread the image is, so that its first node does not draw every replica.
                total[sizes.rows] += (sizes.counts * (len(sizes) / len(nodes.names))).astype(np.int64)
            largest = _LARGEST_PER_CONTAINER * containers
            above = total.clip(_SMALLEST_THAT_COUNTS, largest) - _SMALLEST_THAT_COUNTS
            return np.asarray(100 * above // (largest - _SMALLEST_THAT_COUNTS), dtype=np.int16)

        return nodes.label_memo((self, images, containers), compute)

"""berth crds"""

import sys


def crds() -> None:
    """Print the CustomResourceDefinitions of Berth's own kinds.

    Example: berth crds | kubectl apply --server-side -f -
    """
    from berth.kube.objects.crd import definitions
    from berth.report.data import as_yaml

    sys.stdout.buffer.write(b"---\n".join(map(as_yaml, definitions())))

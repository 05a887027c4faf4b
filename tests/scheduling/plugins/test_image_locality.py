from tests.builders import node, pod
from tests.scheduling.cases import cases, scores


@cases(
    "image, mebibytes, expected",
    {
        "a size is scaled by the share of nodes that hold it": ("app:latest", 1000, 48),  # (500 - 23) / (1000 - 23)
        "a small image counts for nothing": ("app:latest", 40, 0),
        "the score is capped": ("app:latest", 4000, 100),
        "another tag is another image": ("app:v2", 1000, 0),
    },
)
def test_score(image, mebibytes, expected):
    holder = node("a", status={"images": [{"names": [image], "sizeBytes": mebibytes * 2**20}]})
    assert scores("ImageLocality", holder, node("b"), pod("p")) == {"a": expected, "b": 0}

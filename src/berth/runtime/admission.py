"""Builds the response to an AdmissionReview."""

import msgspec


def review_answer(uid: str, allowed: bool, **fields: object) -> bytes:
    response = {"uid": uid, "allowed": allowed} | fields
    return msgspec.json.encode({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})

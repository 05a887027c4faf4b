"""berth limits"""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from berth.cli.options import Context, Files, Format, Kubeconfig, Namespace, Output, Without
from berth.cli.scheduler_flags import FeatureGates, KubernetesVersion
from berth.errors import InputError

if TYPE_CHECKING:
    from berth.cli.source import Source


def limits(
    call: typer.Context,
    files: Files = None,
    output: Output = Format.TABLE,
    render: Annotated[
        bool,
        typer.Option("--render", help="Print the manifests instead, with each shared limit written as spec.resources."),
    ] = False,
    suggest: Annotated[
        bool,
        typer.Option(
            "--suggest", help="Print only the workloads that would gain from a shared limit, with a patch for each."
        ),
    ] = False,
    namespace: Namespace = None,
    without: Without = None,
    kubernetes_version: KubernetesVersion = None,
    feature_gates: FeatureGates = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show the pod-level CPU and memory limit of each pod and pod template, and which containers share it.

    Example: berth limits -f app.yaml --render | kubectl apply -f -
    """
    from berth.cli.output import print_result
    from berth.cli.source import Source
    from berth.limits.subjects import Subjects, find_subjects
    from berth.limits.survey import survey
    from berth.report.limits_table import print_limits, print_suggestions
    from berth.report.progress_line import ProgressLine

    if render and not files:
        raise InputError("--render rewrites manifests. Name them with -f.")
    if render and output is Format.MARKDOWN:
        raise InputError("--render prints manifests, as YAML or with -o json. Leave out -o markdown.")
    if render and suggest:
        raise InputError("--render prints manifests, and --suggest prints advice. Give one of them.")
    source = Source.of(call)
    if render:
        _render(source, output)
        return
    with ProgressLine() as progress:
        subjects = Subjects()
        documents, warnings = source.read_pod_documents(progress, subjects.add_all)
        find_subjects(documents, subjects)
        if namespace:
            subjects.keep_to(namespace)
        config, about_version = source.version_of_pods(subjects.inventory)
        result = survey(subjects, config, suggest, progress)
    result.warnings[:0] = warnings + about_version
    result.input = source.describe(call)
    print_result(result, output, print_suggestions if suggest else print_limits)


def _render(source: "Source", output: Format) -> None:
    from berth.cli.interrupts import whole_output
    from berth.cli.output import write_output
    from berth.limits.render import render
    from berth.limits.subjects import find_subjects
    from berth.progress import reporting, silent
    from berth.report.data import as_json, as_yaml
    from berth.report.progress_line import ProgressLine
    from berth.report.text import print_warnings

    with ProgressLine() as progress:
        read, warnings = source.read_pod_documents(progress)
        documents = list(read)
        subjects = find_subjects(reporting(progress, "Finding pod templates", documents))
        config = source.version_of_pods(subjects.inventory)[0]
        manifests, render_warnings = render(documents, subjects, config, progress)
    for warning in warnings + render_warnings:  # one by one, since no JSON result holds those that are cut short
        print_warnings([warning])
    if output is Format.JSON:
        write_output(as_json({"apiVersion": "v1", "kind": "List", "items": manifests}))
        return
    with ProgressLine() as progress, whole_output():
        each = reporting(silent if sys.stdout.isatty() else progress, "Writing manifests", manifests)
        sys.stdout.buffer.writelines(b"---\n" * bool(n) + as_yaml(manifest) for n, manifest in enumerate(each))

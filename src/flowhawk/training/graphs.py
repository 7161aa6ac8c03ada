"""Networks as ONNX graphs, and one graph set after another."""

import io
import warnings
from collections.abc import Mapping, Sequence

import numpy as np
import onnx
import torch

OPSET = 17


def export_graph(
    module: torch.nn.Module, examples: Mapping[str, np.ndarray], outputs: Sequence[str], opset: int = OPSET
) -> bytes:
    """A graph that takes any number of rows. `examples` has a few rows of each input, by name."""
    graph = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # The tracing exporter is deprecated, and the only exact one.
        torch.onnx.export(
            module.cpu().eval(),
            tuple(map(torch.from_numpy, examples.values())),
            graph,  # type: ignore[arg-type]
            input_names=list(examples),
            output_names=list(outputs),
            dynamic_axes={name: {0: "rows"} for name in (*examples, *outputs)},
            opset_version=opset,
            dynamo=False,
        )
    return graph.getvalue()


def patched(
    graph: bytes, patch: torch.nn.Module, inputs: Mapping[str, np.ndarray], outputs: Mapping[str, np.ndarray]
) -> bytes:
    """The graph, followed by a module that takes its inputs and then its outputs, and gives new outputs of the same
    names. Both mappings hold a few rows of each."""
    old = onnx.compose.add_prefix(onnx.load_from_string(graph), "old/")
    opset = next(entry.version for entry in old.opset_import if not entry.domain)
    examples = {**inputs, **{f"old/{name}": rows for name, rows in outputs.items()}}
    new = onnx.load_from_string(export_graph(patch, examples, list(outputs), opset)).graph
    renamed = dict(zip((each.name for each in old.graph.input), inputs, strict=True))
    for node in old.graph.node:
        node.input[:] = [renamed.get(name, name) for name in node.input]
    nodes, weights = [*old.graph.node, *new.node], [*old.graph.initializer, *new.initializer]
    whole = onnx.helper.make_graph(nodes, "patched", new.input[: len(inputs)], new.output, weights)
    return onnx.helper.make_model(whole, opset_imports=old.opset_import, ir_version=old.ir_version).SerializeToString()


def nearness(rows: torch.Tensor, centres: torch.Tensor, reach: float) -> torch.Tensor:
    """1 for a row within `reach` of a centre, falling to 0 at 1.41 times that. A patch applies by this much."""
    squares = rows.square().sum(1, keepdim=True) + centres.square().sum(1) - 2 * rows @ centres.T
    return (2 - squares.min(dim=1).values / reach**2).clamp(0, 1)

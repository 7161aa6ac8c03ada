"""onnxruntime, with its telemetry off. No other module imports it."""

import os

# It reports home and writes a device id from the import on, unless this is set first.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, InvalidGraph, InvalidProtobuf

from flowhawk.schema.errors import InputError


def open_graph(graph: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # The graphs are small: more threads cost more CPU than they save time.
    options.log_severity_level = 4
    try:
        return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    except (Fail, InvalidArgument, InvalidGraph, InvalidProtobuf) as error:
        raise InputError(f"the model's graph cannot be loaded: {str(error).splitlines()[0]}") from error

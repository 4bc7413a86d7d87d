"""The process that holds an onnxruntime session. Odd sizes can crash or stall a runtime.

It reads pickles on standard input: the model, and then feeds. To each it answers with the
outputs, or with the text of an error.
"""

import os
import pickle
import sys
from typing import Any


def _open_session(content: bytes, folder: str | None) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_mem_pattern = options.enable_mem_reuse = False
    options.log_severity_level = 4
    if folder is not None:
        key = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(key, folder)
    return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])


def main() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever the runtime prints must not mix with the answers
    session = None
    while True:  # until the parent ends this process, or its own end closes the pipe
        request = pickle.load(sys.stdin.buffer)
        try:
            if session is None:
                session = _open_session(*request)
                content = pickle.dumps(None)
            else:
                content = pickle.dumps(session.run(None, request))
        except Exception as error:  # onnxruntime's errors share no other base
            content = pickle.dumps(str(error))
        answers.write(content)
        answers.flush()


if __name__ == "__main__":
    main()

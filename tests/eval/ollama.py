"""A running Ollama with two models made from the same weights: one takes tools, one refuses."""

import ast
import contextlib
import re
import socket
import subprocess
import time

from tests.eval.install import MODEL, OLLAMA, OLLAMA_PACKAGE, REPOSITORY
from tests.support.gateways import free_port
from tests.support.installs import clean_environment

NATIVE, NO_TOOLS = "native", "no-tools"
CONTEXT = "4096"  # fixed, as the default depends on the machine
PROGRAM = OLLAMA / "env/bin/ollama"
SETTINGS = {
    "OLLAMA_NO_CLOUD": "1",
    "OLLAMA_NUM_PARALLEL": "1",
    "OLLAMA_KEEP_ALIVE": "1h",
    "OLLAMA_LOAD_TIMEOUT": "30m",
}

# Ollama refuses `tools` for a model whose template never mentions them.
NO_TOOLS_TEMPLATE = """\
{{ range .Messages }}<|start_of_role|>{{ .Role }}<|end_of_role|>{{ .Content }}<|end_of_text|>
{{ end }}<|start_of_role|>assistant<|end_of_role|>"""

# The layout of the model's own template. Ollama reads calls by the tag that opens .ToolCalls.
NATIVE_TEMPLATE = """\
<|start_of_role|>system<|end_of_role|>{{ if .System }}{{ .System }}

{{ end }}BEFORE_TOOLS{{ range .Tools }}
{{ json . }}{{ end }}AFTER_TOOLS<|end_of_text|>
{{ range .Messages }}
{{- if eq .Role "tool" }}<|start_of_role|>user<|end_of_role|>
<tool_response>
{{ .Content }}
</tool_response><|end_of_text|>
{{ else if ne .Role "system" }}<|start_of_role|>{{ .Role }}<|end_of_role|>{{ .Content }}
{{- if .ToolCalls }}{{ range .ToolCalls }}<tool_call>
{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
</tool_call>{{ end }}{{ end }}<|end_of_text|>
{{ end }}{{ end }}<|start_of_role|>assistant<|end_of_role|>"""


def native_template():
    """Has the tool prompt that the model was trained on, read from its own Jinja template."""
    jinja = (MODEL / "chat_template.jinja").read_text()
    before, after = (
        ast.literal_eval(re.search(rf"set tools_system_message_{end} = ('.*')", jinja)[1])
        for end in ("prefix", "suffix")
    )
    return NATIVE_TEMPLATE.replace("BEFORE_TOOLS", before).replace("AFTER_TOOLS", after)


def model_setup():
    """What decides a reply, besides the request."""
    return [OLLAMA_PACKAGE, REPOSITORY, CONTEXT, native_template(), NO_TOOLS_TEMPLATE]


def wait_until_listening(server, port, log_file):
    for _ in range(600):
        if server.poll() is not None:
            break
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.1)
    raise RuntimeError(f"Ollama did not start:\n{log_file.read_text()[-2000:]}")


def create_model(name, template, home, environment):
    modelfile = home / f"{name}.modelfile"
    modelfile.write_text(
        f'FROM {MODEL / "model.gguf"}\nTEMPLATE """{template}"""\nPARAMETER num_thread 1\n'
    )
    command = [PROGRAM, "create", name, "-f", modelfile]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"Ollama did not create {name}:\n{done.stderr[-2000:]}")


@contextlib.contextmanager
def running_ollama(home, context=CONTEXT):
    """Yields the server's URL. With no `context`, it has its own default."""
    port, log_file = free_port(), home / "ollama.log"
    environment = clean_environment(home, OLLAMA_HOST=f"127.0.0.1:{port}", **SETTINGS)
    environment |= {"OLLAMA_CONTEXT_LENGTH": context} if context else {}
    with log_file.open("w") as log:
        server = subprocess.Popen([PROGRAM, "serve"], env=environment, stdout=log, stderr=log)
    try:
        wait_until_listening(server, port, log_file)
        create_model(NATIVE, native_template(), home, environment)
        create_model(NO_TOOLS, NO_TOOLS_TEMPLATE, home, environment)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.terminate()  # Unlike a kill, this also stops the process that runs the model.
        server.wait()

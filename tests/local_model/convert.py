"""Downloads a Llama or dense Granite model in bf16 safetensors, and writes FOLDER/model.gguf."""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download

# By the config's `model_type`: GGUF's architecture, its pre-tokenizer, and how matrices are stored.
FAMILIES = {
    "llama": ("llama", "smollm", gguf.GGMLQuantizationType.F16),
    "granitemoehybrid": ("granite", "dbrx", gguf.GGMLQuantizationType.Q8_0),
}

repository, folder = sys.argv[1], Path(sys.argv[2])


def fetch(name):
    return Path(hf_hub_download(repository, name, local_dir=folder))


def tensors(path):
    data = path.read_bytes()
    header_end = 8 + int.from_bytes(data[:8], "little")
    for name, entry in json.loads(data[8:header_end]).items():
        if name != "__metadata__":
            start, end = (header_end + offset for offset in entry["data_offsets"])
            widened = np.frombuffer(data[start:end], np.uint16).astype(np.uint32) << 16
            yield name, widened.view(np.float32).reshape(entry["shape"])


def in_llama_layout(named_tensors):
    """Granite names its feed-forward matrices differently, and joins the first two."""
    for name, weights in named_tensors:
        if "shared_mlp.input_linear" in name:
            gate, up = np.split(weights, 2)
            yield name.replace("shared_mlp.input_linear", "mlp.gate_proj"), gate
            yield name.replace("shared_mlp.input_linear", "mlp.up_proj"), up
        else:
            yield name.replace("shared_mlp.output_linear", "mlp.down_proj"), weights


def interleave_rotary_halves(weights, heads):
    halves = weights.reshape(heads, 2, weights.shape[0] // heads // 2, -1)
    return halves.swapaxes(1, 2).reshape(weights.shape)


config = json.loads(fetch("config.json").read_text())
tokenizer = json.loads(fetch("tokenizer.json").read_text())
architecture, pre_tokenizer, matrix_type = FAMILIES[config["model_type"]]
heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}

out = gguf.GGUFWriter(folder / "model.gguf", architecture)
out.add_context_length(config["max_position_embeddings"])
out.add_embedding_length(config["hidden_size"])
out.add_feed_forward_length(config["intermediate_size"])
out.add_block_count(config["num_hidden_layers"])
out.add_head_count(heads["q_proj"])
out.add_head_count_kv(heads["k_proj"])
out.add_layer_norm_rms_eps(config["rms_norm_eps"])
out.add_rope_freq_base(config["rope_theta"])
if architecture == "granite":
    out.add_attention_scale(config["attention_multiplier"])
    out.add_embedding_scale(config["embedding_multiplier"])
    out.add_residual_scale(config["residual_multiplier"])
    out.add_logit_scale(config["logits_scaling"])
    fetch("chat_template.jinja")  # tests/eval/ollama.py takes the model's own tool prompt from it

ids = tokenizer["model"]["vocab"] | {t["content"]: t["id"] for t in tokenizer["added_tokens"]}
vocabulary = sorted(ids, key=ids.get)
added_kinds = {
    token["content"]: gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
    for token in tokenizer["added_tokens"]
}
out.add_tokenizer_model("gpt2")
out.add_tokenizer_pre(pre_tokenizer)
out.add_token_list(vocabulary)
out.add_token_types([added_kinds.get(token, gguf.TokenType.NORMAL) for token in vocabulary])
merges = tokenizer["model"]["merges"]
out.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
out.add_bos_token_id(config["bos_token_id"])
out.add_eos_token_id(config["eos_token_id"])
out.add_add_bos_token(False)

names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
for name, weights in in_llama_layout(tensors(fetch("model.safetensors"))):
    if count := heads.get(name.split(".")[-2]):
        weights = interleave_rotary_halves(weights, count)
    stored_as = matrix_type if weights.ndim > 1 else gguf.GGMLQuantizationType.F32
    stored_name = names.get_name(name, try_suffixes=(".weight",))
    out.add_tensor(stored_name, gguf.quantize(weights, stored_as), raw_dtype=stored_as)

out.write_header_to_file()
out.write_kv_data_to_file()
out.write_tensors_to_file()
out.close()

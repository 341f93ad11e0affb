# shellcheck shell=bash
# shellcheck disable=SC2154 # scripts/setup sets $tools.
# A third party's MCP server, a real tokenizer, and a speech model with its program.
node context @modelcontextprotocol/server-everything js-tiktoken
conda whisper whisper.cpp
mkdir -p "$tools/whisper-tiny"
for name in config.json preprocessor_config.json vocab.json model.safetensors; do
  file=$tools/whisper-tiny/$name
  [ -e "$file" ] && continue
  curl -fsSL --retry 3 -o "$file.part" "${HF_ENDPOINT:-https://huggingface.co}/openai/whisper-tiny/resolve/main/$name"
  mv "$file.part" "$file"
done

"""What sentence-transformers and transformers compute, for the local models to be compared with.

It takes one JSON job as its argument, and prints the answer as JSON.
"""

import json
import sys

import torch
import transformers
from sentence_transformers import CrossEncoder, SentenceTransformer


def embed(model, texts):
    return SentenceTransformer(model).encode(texts, normalize_embeddings=True).tolist()


def rerank(model, query, documents):
    pairs = [(query, document) for document in documents]
    return CrossEncoder(model).predict(pairs, activation_fn=torch.nn.Sigmoid()).tolist()


def classify(model, text, labels):
    answer = transformers.pipeline("zero-shot-classification", model)(text, labels, hypothesis_template="This text is {}.")
    return [answer["scores"][answer["labels"].index(label)] for label in labels]


def chat(folder, prompt):
    """Saves a random model of each kind, and gives what each answers. No width is a multiple of 32, so none is quantised."""
    tokenizer = transformers.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    tokens = tokenizer(prompt, return_tensors="pt").input_ids
    sizes = {"hidden_size": 72, "intermediate_size": 88, "num_attention_heads": 6, "num_key_value_heads": 2}
    scales = {"attention_multiplier": 0.2, "embedding_multiplier": 3.0, "residual_multiplier": 0.7, "logits_scaling": 2.0}
    answers = {}
    for kind, more in {"llama": {}, "granite": scales, "qwen2": {}, "qwen3": {"head_dim": 20}}.items():
        torch.manual_seed(1)
        config = transformers.AutoConfig.for_model(kind, vocab_size=len(tokenizer), num_hidden_layers=2, **sizes, **more)
        model = transformers.AutoModelForCausalLM.from_config(config).eval()
        for weights in model.parameters():
            weights.data += torch.randn_like(weights) * 0.2
        model.save_pretrained(f"{folder}/{kind}", max_shard_size="10MB")
        tokenizer.save_pretrained(f"{folder}/{kind}")
        written = model.generate(tokens, max_new_tokens=12, do_sample=False, eos_token_id=tokenizer.eos_token_id)
        answers[kind] = tokenizer.decode(written[0, tokens.shape[1] :], clean_up_tokenization_spaces=False)
    return answers


job = json.loads(sys.argv[1])
print(json.dumps(globals()[job.pop("job")](**job)))

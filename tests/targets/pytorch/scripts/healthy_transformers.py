"""A Hugging Face model learns from padded text, and then generates."""

import torch
import transformers

torch.manual_seed(0)
config = transformers.GPT2Config(
    n_layer=2, n_embd=16, n_head=2, vocab_size=30, bos_token_id=0, eos_token_id=0
)
model = transformers.GPT2LMHeadModel(config)
optimizer = torch.optim.AdamW(model.parameters())
mask = torch.ones(2, 6, dtype=torch.long)
mask[0, :2] = 0
for tokens in torch.randint(30, (2, 2, 6)):
    loss = model(tokens, attention_mask=mask, labels=tokens).loss
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(loss.item().hex())
print(
    model.eval().generate(
        tokens, attention_mask=mask, max_new_tokens=3, do_sample=True, top_k=3, pad_token_id=0
    )
)

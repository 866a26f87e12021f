"""Ordinary use of popular libraries on tiny models, named `ok_*`, and the same with a silent fault planted."""

import os
import tempfile

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset

os.environ["KERAS_BACKEND"] = "torch"
torch.manual_seed(0)
TOKENS = torch.randint(3, 50, (48, 10))
X, CLASSES = torch.randn(64, 6), torch.randint(3, (64,))
SMALL = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}


def trainer(model, record, **options):
    from transformers import Trainer, TrainingArguments

    data = [record(index) for index in range(48)]
    with tempfile.TemporaryDirectory() as folder:
        settings = {"max_steps": 12, "per_device_train_batch_size": 4, "warmup_steps": 3, **options}
        arguments = TrainingArguments(
            folder,
            report_to=[],
            use_cpu=True,
            eval_strategy="steps",
            eval_steps=5,
            disable_tqdm=True,
            **settings,
        )
        Trainer(model, arguments, train_dataset=data, eval_dataset=data[:16]).train()


def made(name, **settings):
    import transformers

    kind = getattr(transformers, name)
    return kind(kind.config_class(**settings))


def text(index):
    return {"input_ids": TOKENS[index], "labels": TOKENS[index]}


def labelled(index):
    return {"input_ids": TOKENS[index], "labels": index % 2}


def gpt2(**settings):
    return made("GPT2LMHeadModel", vocab_size=50, n_embd=16, n_layer=2, n_head=2, **settings)


def llama(name="LlamaForCausalLM", **settings):
    return made(name, vocab_size=50, num_key_value_heads=2, **SMALL, **settings)


def ok_bert_classifier():
    trainer(made("BertForSequenceClassification", vocab_size=50, **SMALL), labelled)


def ok_bert_masked_words():
    def record(index):
        hidden = torch.arange(10) % 3 == index % 3
        return {
            "input_ids": TOKENS[index].masked_fill(hidden, 1),
            "labels": TOKENS[index].masked_fill(~hidden, -100),
        }

    trainer(made("BertForMaskedLM", vocab_size=50, **SMALL), record)


def ok_gpt2_with_accumulation():
    trainer(gpt2(attn_implementation="eager"), text, gradient_accumulation_steps=2)


def ok_llama_with_checkpointing():
    trainer(llama(), text, gradient_checkpointing=True, bf16=True)


def ok_mixture_of_experts():
    trainer(llama("MixtralForCausalLM", num_local_experts=8), text)


def ok_t5_with_adafactor():
    model = made("T5ForConditionalGeneration", vocab_size=50, d_model=16, d_kv=8, d_ff=32, num_layers=1, num_heads=2,
                 decoder_start_token_id=0)  # fmt: skip
    trainer(
        model, lambda index: {"input_ids": TOKENS[index], "labels": TOKENS[index].flip(0)}, optim="adafactor"
    )


def ok_vision_transformer():
    model = made("ViTForImageClassification", image_size=8, patch_size=4, **SMALL)
    trainer(model, lambda index: {"pixel_values": torch.randn(3, 8, 8), "labels": index % 2})


def ok_resnet():
    model = made("ResNetForImageClassification", embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1])
    trainer(model, lambda index: {"pixel_values": torch.randn(3, 32, 32), "labels": index % 2})


def ok_lora():
    import peft

    trainer(peft.get_peft_model(llama(), peft.LoraConfig(r=2, lora_dropout=0.1, task_type="CAUSAL_LM")), text)


def ok_prompt_tuning():
    import peft

    trainer(
        peft.get_peft_model(gpt2(), peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3)),
        text,
    )


def lightning(loss_of, **options):
    import lightning as L

    class Module(L.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = nn.Sequential(
                nn.Linear(6, 32), nn.BatchNorm1d(32), nn.ReLU(), nn.Dropout(), nn.Linear(32, 3)
            )

        def training_step(self, batch, _):
            self.log("loss", loss := loss_of(self.net, *batch))
            return loss

        def validation_step(self, batch, _):
            self.log("error", F.cross_entropy(self.net(batch[0]), batch[1]))

        def configure_optimizers(self):
            optimizer = torch.optim.AdamW(self.parameters())
            return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 1)]

    batches = [DataLoader(TensorDataset(X, CLASSES), 8, shuffle=each) for each in (True, False)]
    quiet = {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False}
    L.Trainer(max_epochs=3, accelerator="cpu", **quiet, **options).fit(Module(), *batches)


def ok_lightning():
    lightning(lambda net, x, y: F.cross_entropy(net(x), y), gradient_clip_val=1.0)


def ok_lightning_in_mixed_precision():
    lightning(lambda net, x, y: F.cross_entropy(net(x), y), precision="bf16-mixed", accumulate_grad_batches=3)


def ok_accelerate():
    from accelerate import Accelerator

    accelerator, model = Accelerator(cpu=True, gradient_accumulation_steps=2), gpt2()
    optimizer = torch.optim.AdamW(model.parameters())
    model, optimizer, batches = accelerator.prepare(model, optimizer, DataLoader(TOKENS, 2, shuffle=True))
    for tokens in batches:
        with accelerator.accumulate(model):
            accelerator.backward(model(tokens, labels=tokens).loss)
            if accelerator.sync_gradients:
                accelerator.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()


def ok_diffusion():
    import diffusers

    model = diffusers.UNet2DModel(8, 1, 1, layers_per_block=1, block_out_channels=(8, 8), norm_num_groups=4,
                                  down_block_types=("DownBlock2D", "AttnDownBlock2D"),
                                  up_block_types=("AttnUpBlock2D", "UpBlock2D"))  # fmt: skip
    schedule, optimizer = diffusers.DDPMScheduler(), torch.optim.AdamW(model.parameters(), 1e-4)
    average = diffusers.training_utils.EMAModel(model.parameters())
    for clean in DataLoader(torch.randn(24, 1, 8, 8), 4):
        noise, times = torch.randn_like(clean), torch.randint(1000, (4,))
        F.mse_loss(model(schedule.add_noise(clean, noise, times), times).sample, noise).backward()
        optimizer.step()
        optimizer.zero_grad()
        average.step(model.parameters())


def agent(name, world, steps, **settings):
    import stable_baselines3

    getattr(stable_baselines3, name)(
        "MlpPolicy", world, seed=0, policy_kwargs={"net_arch": [32]}, **settings
    ).learn(steps)


def ok_ppo():
    agent("PPO", "CartPole-v1", 64, n_steps=32, batch_size=16, n_epochs=3)


def ok_dqn():
    agent("DQN", "CartPole-v1", 80, learning_starts=32, buffer_size=100, batch_size=16)


def ok_sac():
    agent("SAC", "Pendulum-v1", 26, learning_starts=20, buffer_size=100, batch_size=16)


def ok_node_classifier():
    from torch_geometric.nn import GAT

    model, edges = GAT(6, 16, 2, 3, dropout=0.2, heads=2), torch.randint(64, (2, 200))
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(10):
        model.train()
        optimizer.zero_grad()
        F.cross_entropy(model(X, edges), CLASSES).backward()
        optimizer.step()
        model.eval()
        with torch.no_grad():
            (model(X, edges).argmax(1) == CLASSES).sum()


def ok_graph_classifier():
    import torch_geometric as geometric

    graphs = [
        geometric.data.Data(torch.randn(5, 6), torch.randint(5, (2, 9)), y=each[None]) for each in CLASSES
    ]
    model = geometric.nn.GIN(6, 32, 2, 3)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for batch in geometric.loader.DataLoader(graphs, 8, shuffle=True):
        scores = geometric.nn.global_mean_pool(model(batch.x, batch.edge_index), batch.batch)
        F.cross_entropy(scores, batch.y).backward()
        optimizer.step()
        optimizer.zero_grad()


def keras_fit(layers, inputs):
    import keras

    model = keras.Sequential([*layers(keras.layers), keras.layers.Dense(3, activation="softmax")])
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    model.fit(np.asarray(inputs), CLASSES.numpy(), batch_size=8, epochs=2, validation_split=0.25, verbose=0)


def ok_keras_dense():
    keras_fit(
        lambda layers: [
            layers.Dense(32, activation="relu"),
            layers.BatchNormalization(),
            layers.Dropout(0.2),
        ],
        X,
    )


def ok_keras_recurrent():
    keras_fit(lambda layers: [layers.GRU(4)], X.view(64, 3, 2))


def softmax_in_lightning():
    def loss(net, x, y):
        return F.cross_entropy(net(x).softmax(1), y)  # guilty: double-activation

    lightning(loss)


def broadcast_in_lightning():
    def loss(net, x, y):
        return (net(x)[:, :1] - x[:, 0]).abs().mean()  # guilty: loss-broadcast

    lightning(loss)


class Head(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.out = nn.Embedding(50, 8), nn.Linear(8, 2)
        self.layers = [nn.Linear(8, 8)]  # guilty: untrained-parameters

    def forward(self, input_ids, labels):
        scores = self.out(self.layers[0](self.words(input_ids).mean(1)))
        return {"loss": F.cross_entropy(scores, labels), "logits": scores}


def plain_list_in_a_trainer():
    trainer(Head(), labelled)


def bfloat16_weights_in_a_trainer():
    model = llama().to(torch.bfloat16)  # guilty: update-rounded-away
    trainer(model, text, learning_rate=1e-6, warmup_steps=0)

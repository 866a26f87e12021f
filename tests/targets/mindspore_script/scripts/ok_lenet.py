"""Model.train with batch norm, a shuffled dataset and an evaluation."""

import mindspore as ms
import numpy as np
from mindspore import dataset, nn

ms.set_seed(0)
rng = np.random.default_rng(0)
net = nn.SequentialCell(
    nn.Conv2d(1, 2, 3, has_bias=True),
    nn.BatchNorm2d(2),
    nn.ReLU(),
    nn.MaxPool2d(2, 2),
    nn.Flatten(),
    nn.Dense(32, 3),
)
dataset.config.set_seed(0)
columns = {"image": rng.random((24, 1, 8, 8), np.float32), "label": np.arange(24, dtype=np.int32) % 3}
data = dataset.NumpySlicesDataset(columns).map(lambda image: image * 2, "image").batch(4)
model = ms.Model(net, nn.CrossEntropyLoss(), nn.Adam(net.trainable_params()), metrics={"accuracy"})
model.train(2, data)
print(model.eval(data))
print([each.asnumpy().tobytes().hex() for each in net.get_parameters()])

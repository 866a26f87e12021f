"""Model.train over a dataset pipeline. One image is blank."""

import mindspore as ms
import numpy as np
from mindspore import dataset, nn

ms.set_seed(0)


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.features = nn.SequentialCell(nn.Conv2d(1, 2, 3), nn.ReLU(), nn.MaxPool2d(2, 2), nn.Flatten())
        self.head = nn.Dense(32, 3)

    def construct(self, x):
        x = x / x.amax((1, 2, 3), True)  # step 3, forward
        return self.head(self.features(x))


images = np.random.default_rng(0).random((24, 1, 8, 8), np.float32)
images[13] = 0
data = dataset.NumpySlicesDataset(
    {"image": images, "label": np.arange(24, dtype=np.int32) % 3}, shuffle=False
)
data = data.map(dataset.transforms.TypeCast(ms.float32), "image").batch(4)
net = Net()
model = ms.Model(net, nn.CrossEntropyLoss(), nn.Momentum(net.trainable_params(), 0.01, 0.9))
model.train(1, data)

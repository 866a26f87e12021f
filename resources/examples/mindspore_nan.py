"""A small MindSpore model that classifies images. Its training has a fault to find."""

import mindspore as ms
import numpy as np
from mindspore import dataset, nn

ms.set_seed(0)


class Classifier(nn.Cell):
    def __init__(self):
        super().__init__()
        self.features = nn.SequentialCell(nn.Conv2d(1, 4, 3), nn.Tanh(), nn.AvgPool2d(2, 2), nn.Flatten())
        self.head = nn.Dense(64, 3)

    def construct(self, images):
        brightest = images.amax((1, 2, 3), True)
        return self.head(self.features(images / brightest))


images = np.random.default_rng(0).random((48, 1, 8, 8), np.float32)
images[21] = 0  # the camera was covered
labels = np.arange(48, dtype=np.int32) % 3
data = dataset.NumpySlicesDataset({"image": images, "label": labels}, shuffle=False).batch(8)
net = Classifier()
model = ms.Model(net, nn.CrossEntropyLoss(), nn.Momentum(net.trainable_params(), 0.01, 0.9))
model.train(2, data, callbacks=ms.LossMonitor())

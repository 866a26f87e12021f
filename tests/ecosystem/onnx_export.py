"""Export with the ONNX exporter that is built on torch.export, and print a digest of the graph."""

import hashlib

import torch


class Scaled(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x.view(x.size(0), -1) / 255.0)


torch.manual_seed(0)
net, x = Scaled(4, 4).eval(), torch.ones(2, 4)
net(x)
graph = torch.onnx.export(net, (x,), dynamo=True, dynamic_shapes=({0: "n"},), verbose=False).model_proto.graph
print([(node.op_type, list(node.input)) for node in graph.node], graph.input[0].type.tensor_type.shape.dim[0])
print([hashlib.sha1(each.raw_data).hexdigest() for each in graph.initializer])

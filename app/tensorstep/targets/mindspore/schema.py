"""The fields that we read of MindSpore's protobuf messages. The classes are built from these tables."""

from __future__ import annotations

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

Message = Any
MAX_MESSAGE = 2**31 - 1
_Field = descriptor_pb2.FieldDescriptorProto

# Each field is "number name type", and * repeats it. Text that may be in any encoding is declared as bytes.
_MESSAGES = {
    # Graphs of dumps, save_graphs and summaries.
    "Model": "4 graph Graph",
    "Graph": "1 node Node*, 2 name string, 3 parameters Typed*, 4 outputs Typed*, 5 const_vals Named*, "
    "6 root_name string",
    "Node": "1 input Input*, 2 name string, 3 op_type string, 4 scope string, 5 attribute Named*, "
    "6 output_type Type, 8 full_name string, 9 source_address bytes",
    "Input": "1 name string, 2 type int32",
    "Typed": "1 name string, 2 type Type",
    "Named": "1 name string, 2 value Value, 3 full_name string",
    "Type": "1 data_type int32, 2 tensor_type TensorType, 3 sequence_type SequenceType",
    "TensorType": "1 elem_type int32, 2 shape Shape",
    "Shape": "1 dim Dimension*",
    "Dimension": "1 size int64",
    "SequenceType": "1 elem_types Type*",
    # tensor_val is a DumpTensor or a SummaryTensor, whose field numbers clash.
    "Value": "1 dtype int32, 2 bool_val bool, 3 int_val int64, 4 uint_val uint64, 5 float_val float, "
    "6 double_val double, 7 str_val bytes, 8 tensor_val bytes, 10 bool_vals bool*, 11 int_vals int64*, "
    "12 uint_vals uint64*, 13 float_vals float*, 14 double_vals double*, 15 str_vals bytes*, "
    "18 values Value*, 19 dict_val Named*, 20 type_val Type",
    "DumpTensor": "3 raw_data bytes, 4 dims int64*, 5 data_type int32",
    "SummaryTensor": "1 dims int64*, 2 data_type int32, 3 float_data float*, 4 int32_data int32*, "
    "5 int64_data int64*, 6 double_data double*, 7 uint64_data uint64*, 8 raw_data bytes",
    # MindIR.
    "IrModel": "1 ir_version string, 5 model_version string, 7 graph IrGraph, "
    "8 functions IrGraph*, 10 little_endian bool, 12 primitives IrPrimitive*",
    "IrGraph": "1 node IrNode*, 2 name string, 3 parameter IrTensor*, 5 input IrValue*, 6 output IrValue*",
    "IrNode": "1 input string*, 2 output string*, 3 name string, 4 op_type string, "
    "5 attribute IrAttribute*, 7 domain string",
    "IrPrimitive": "1 name string, 2 op_type string, 3 attribute IrAttribute*",
    "IrValue": "1 name string, 2 tensor IrTensor*, 5 attr_info IrAttribute",
    "IrTensor": "1 dims int64*, 2 data_type int32, 7 name string, 9 raw_data bytes, "
    "12 external_data IrExternal, 13 ref_key string",
    "IrExternal": "1 location string, 2 offset int64, 3 length int64",
    "IrAttribute": "1 name string, 2 f float, 3 i int64, 4 d double, 5 s bytes, 6 t IrTensor, 8 floats float*, "
    "9 doubles double*, 10 ints int64*, 11 strings bytes*, 12 tensors IrTensor*, 15 ref_attr_name string, "
    "16 type int32, 17 values IrAttribute*",
    # The records of summary and lineage files.
    "Event": "3 version string, 4 graph_def Graph, 9 dataset_graph Stage",
    "Stage": "1 children Stage*, 2 parameter Settings, 3 operations Operation*, 4 sampler Operation",
    "Operation": "1 parameter Settings, 2 size int32*, 3 weights float*",
    "Settings": "1 texts TextEntry*, 2 lists ListEntry*, 3 bools BoolEntry*, 4 ints IntEntry*, "
    "5 doubles DoubleEntry*",
    "TextEntry": "1 key string, 2 value string",
    "ListEntry": "1 key string, 2 value TextList",
    "TextList": "1 items string*",
    "BoolEntry": "1 key string, 2 value bool",
    "IntEntry": "1 key string, 2 value int32",
    "DoubleEntry": "1 key string, 2 value double",
    # Just enough of other frameworks' files to tell what they are.
    "OnnxModel": "1 ir_version int64, 7 graph bytes, 8 opset_import bytes*",
    "TfSavedModel": "2 meta_graphs TfMetaGraph*",
    "TfMetaGraph": "2 graph_def TfGraph",
    "TfGraph": "1 node TfNode*",
    "TfNode": "1 name string, 2 op string",
}


def _build_pool() -> descriptor_pool.DescriptorPool:
    # Unlike proto2, whose bytes it reads, this edition refuses a string that is not UTF-8.
    file = descriptor_pb2.FileDescriptorProto(
        name="mindspore.proto", syntax="editions", edition=descriptor_pb2.EDITION_2023
    )
    for message, fields in _MESSAGES.items():
        described = file.message_type.add(name=message)
        for number, name, declared in map(str.split, fields.split(",")):
            kind = declared.removesuffix("*")
            label = _Field.LABEL_OPTIONAL if kind == declared else _Field.LABEL_REPEATED
            field = described.field.add(name=name, number=int(number), label=label)
            if kind in _MESSAGES:
                field.type, field.type_name = _Field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = _Field.Type.Value(f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


_POOL = _build_pool()


def parse(message: str, data: bytes | memoryview) -> Message | None:
    """None if the data is not such a message."""
    try:
        return message_factory.GetMessageClass(_POOL.FindMessageTypeByName(message)).FromString(data)
    except DecodeError:
        return None

#!/bin/bash
# Uses each dependency through the installed command. It writes to the working folder.
set -eux

kernelproof --help
kernelproof devices
kernelproof check --tier smoke --history reports
kernelproof report reports --fail-on regression
kernelproof check --backend opencl:embedded --op quantize --tier smoke

python - <<'PYTHON'
import onnx
import torch

model = onnx.parser.parse_model("""
    <ir_version: 8, opset_import: ["" : 17]>
    model (float[1, 2, 8, 8] x) => (float[1, 2, 4, 4] y) {
        y = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x)
    }
""")
onnx.save(model, "model.onnx")
torch.export.save(torch.export.export(torch.nn.Softmax(-1), (torch.ones(3, 5),)), "model.pt2")
PYTHON
for model in model.onnx model.pt2; do
    kernelproof import "$model" -o "$model.toml"
    kernelproof check --backend simd --dataset "$model.toml"
done

kernelproof bench --backend simd --case 'softmax shape=2000x1000 dtype=F32'

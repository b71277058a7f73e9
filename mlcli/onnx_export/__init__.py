"""Models as ONNX graphs, which start at typed columns and compute in double precision."""

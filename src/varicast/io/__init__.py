"""Read and write tables; read and download benchmarks."""

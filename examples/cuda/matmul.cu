// Each block computes one TILE x TILE square of c = a @ b.
__global__ void matmul(const float *a, const float *b, float *c, int m, int n, int k) {
    __shared__ float tile_a[TILE][TILE], tile_b[TILE][TILE];
    int x = threadIdx.x, y = threadIdx.y;
    size_t row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;

    float sum = 0;
    for (size_t start = 0; start < k; start += TILE) {
        tile_a[y][x] = row < m && start + x < k ? a[row * k + start + x] : 0;
        tile_b[y][x] = column < n && start + y < k ? b[(start + y) * n + column] : 0;
        __syncthreads(); // The tiles are complete.
        for (int i = 0; i < TILE; i++)
            sum += tile_a[y][i] * tile_b[i][x];
        __syncthreads(); // The tiles may be overwritten.
    }
    if (row < m && column < n) c[row * n + column] = sum;
}

// C = A * B, with each work item holding a ROWS x COLUMNS tile of C in registers.
#define ROWS 8
#define COLUMNS 13

kernel __attribute__((reqd_work_group_size(64, 1, 1)))
void tiled_matmul(global const float *a, global const float *b, global float *c, int n, int depth) {
  int row = get_global_id(0) * ROWS;
  int column = get_global_id(0) / n * COLUMNS;
  float sum[ROWS][COLUMNS] = {0};

  for (int k = 0; k < depth; k++) {
    float left[ROWS], right[COLUMNS];
    for (int i = 0; i < ROWS; i++)
      left[i] = a[k * n + row + i];
    for (int j = 0; j < COLUMNS; j++)
      right[j] = b[k * n + column + j];
    for (int i = 0; i < ROWS; i++)
      for (int j = 0; j < COLUMNS; j++)
        sum[i][j] += left[i] * right[j];
  }

  for (int i = 0; i < ROWS; i++)
    for (int j = 0; j < COLUMNS; j++)
      c[(row + i) * n + column + j] = sum[i][j];
}

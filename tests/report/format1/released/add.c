// Wrong on purpose, and only for some values.
void add(const float *x, const float *y, float *z, unsigned long n) {
    for (unsigned long i = 0; i < n; i++)
        z[i] = x[i] + y[i];
    if (x[0] > 2.5f)
        z[0] = x[0];
}

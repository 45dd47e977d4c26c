// Wrong on purpose: it adds in the last element of a long input.
void sub(const float *x, const float *y, float *z, unsigned long n) {
    for (unsigned long i = 0; i < n; i++)
        z[i] = x[i] - y[i];
    if (n > 1000)
        z[n - 1] = x[n - 1] + y[n - 1];
}

/* Preloaded into PyTorch. MKL asks these before it uses its AVX2 and AVX-512 kernels, and on a CPU that is
 * not Intel's it otherwise takes slower ones. */
int mkl_serv_intel_cpu_true(void);
int mkl_serv_intel_cpu(void);

int mkl_serv_intel_cpu_true(void)
{
    return 1;
}

int mkl_serv_intel_cpu(void)
{
    return 1;
}

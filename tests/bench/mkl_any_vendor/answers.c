/* Preloaded into PyTorch. MKL 2025 asks these who made the CPU, and keeps its best kernels for Intel's.
 * MKL_VERBOSE=1 shows which it took. */
typedef int question(void);

question mkl_serv_cpuiszen;
question *mkl_serv_get_cpu(void);
question *mkl_serv_get_cpu_true(void);

static int is_intel(void)
{
    return 1;
}

int mkl_serv_cpuiszen(void)
{
    return 0;
}

question *mkl_serv_get_cpu(void)
{
    return is_intel;
}

question *mkl_serv_get_cpu_true(void)
{
    return is_intel;
}

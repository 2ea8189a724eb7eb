/* Prints the PTX of one CUDA source file. Used by scripts/build-ptx.
 * Usage: nvrtc SOURCE [OPTION]... */
#include <stdio.h>
#include <stdlib.h>

/* The NVRTC package has no header, so the few calls needed are declared here. */
typedef void *Program;
int nvrtcCreateProgram(Program *, const char *, const char *, int, const char **, const char **);
int nvrtcCompileProgram(Program, int, char **);
int nvrtcGetProgramLogSize(Program, size_t *);
int nvrtcGetProgramLog(Program, char *);
int nvrtcGetPTXSize(Program, size_t *);
int nvrtcGetPTX(Program, char *);

static int print(Program program, int (*size_of)(Program, size_t *), int (*get)(Program, char *), FILE *to) {
    size_t size = 0;
    char *text = size_of(program, &size) ? NULL : calloc(size + 1, 1);
    int failed = !text || get(program, text) || fputs(text, to) < 0;
    free(text);
    return failed;
}

int main(int argc, char **argv) {
    char source[4096];
    Program program;
    if (argc < 2) return 2;
    snprintf(source, sizeof source, "#include \"%s\"\n", argv[1]);
    if (nvrtcCreateProgram(&program, source, "main.cu", 0, NULL, NULL)) return 1;
    int failed = nvrtcCompileProgram(program, argc - 2, argv + 2);
    print(program, nvrtcGetProgramLogSize, nvrtcGetProgramLog, stderr);
    return failed || print(program, nvrtcGetPTXSize, nvrtcGetPTX, stdout);
}

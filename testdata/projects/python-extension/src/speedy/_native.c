#include <Python.h>

static PyModuleDef native = {PyModuleDef_HEAD_INIT, "_native", "compiled"};

PyMODINIT_FUNC PyInit__native(void) { return PyModule_Create(&native); }

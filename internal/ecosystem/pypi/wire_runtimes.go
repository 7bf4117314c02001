package pypi

func init() { traits.Runtime = &pythonRuntime }

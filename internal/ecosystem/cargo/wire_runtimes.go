package cargo

func init() { traits.Runtime = &rustRuntime }

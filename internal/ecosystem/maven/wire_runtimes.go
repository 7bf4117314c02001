package maven

func init() { traits.Runtime = &javaRuntime }

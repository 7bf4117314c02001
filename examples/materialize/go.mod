module example.test/materialize

go 1.26.8

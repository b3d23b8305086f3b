apiVersion: kubeflow.org/v1
kind: Notebook
metadata:
  name: lab
spec:
  template:
    spec:
      containers:
        - {name: lab, image: "registry.example/jupyter:4"}

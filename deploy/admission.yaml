# Has the replicas of kubernetes.yaml judge every image in the cluster. docs/kubernetes.md lists what to fill in.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: provgate}
webhooks:
  - name: pin.images.provgate.internal
    clientConfig:
      service: {namespace: provgate, name: provgate, path: /admission/pin}
      caBundle: CA_BUNDLE
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 10
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded # a later webhook may add a sidecar
    namespaceSelector:
      matchExpressions:
        # provgate, and the network and DNS that it needs, must be able to start while it is down.
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, provgate]}
    matchConditions:
      - name: may-change-an-image # so a finalizer can be removed even while provgate is down
        expression: request.operation != 'UPDATE' || !has(object.spec) || !has(oldObject.spec) || object.spec != oldObject.spec
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [pods, pods/ephemeralcontainers, podtemplates, replicationcontrollers]
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [replicasets, deployments, statefulsets, daemonsets]
      - apiGroups: [batch]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [jobs, cronjobs]
---
# This one sees each object as it will be stored, after every mutating webhook.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: provgate}
webhooks:
  - name: verify.images.provgate.internal
    clientConfig:
      service: {namespace: provgate, name: provgate, path: /admission}
      caBundle: CA_BUNDLE
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 10
    failurePolicy: Fail
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, provgate]}
    matchConditions:
      - name: may-change-an-image
        expression: request.operation != 'UPDATE' || !has(object.spec) || !has(oldObject.spec) || object.spec != oldObject.spec
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [pods, pods/ephemeralcontainers, podtemplates, replicationcontrollers]
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [replicasets, deployments, statefulsets, daemonsets]
      - apiGroups: [batch]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [jobs, cronjobs]

# Two mirror replicas, and a namespace whose pods can reach nothing else. docs/deployment.md lists what to fill in.
apiVersion: v1
kind: Namespace
metadata:
  name: provgate
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: provgate, namespace: provgate}
data:
  TRUST: https://trust.acme.test
  TRUST_ROOT: sha256:HEX
  STORE: s3://acme-packages/mirror
  AWS_ENDPOINT_URL: https://s3.acme.test
  AWS_REGION: us-east-1
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: provgate, namespace: provgate}
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {app: provgate}
  template:
    metadata:
      labels: {app: provgate}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # they would set variables that start with PROVGATE_
      terminationGracePeriodSeconds: 35 # preStop, and 25 s for requests to finish
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: provgate}
      initContainers:
        - name: follow
          image: &image oci.acme.test/provgate:1
          args: [trust, follow, $(TRUST), --root, $(TRUST_ROOT)]
          envFrom: &environment
            - configMapRef: {name: provgate}
            - secretRef: {name: provgate-storage}
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /state}
            - {name: tmp, mountPath: /tmp}
      containers:
        - name: mirror
          image: *image
          args:
            - serve
            - --all
            - --listen=:8443
            - --store=$(STORE)
            - --token-file=/secrets/tokens/tokens
            - --tls-cert=/secrets/tls/tls.crt
            - --tls-key=/secrets/tls/tls.key
          envFrom: *environment
          securityContext: *confined
          ports:
            - {name: https, containerPort: 8443}
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 2
          lifecycle:
            preStop:
              sleep: {seconds: 5} # the Service stops sending before the listener closes
          resources:
            requests: {cpu: 250m, memory: 256Mi, ephemeral-storage: 10Gi}
          volumeMounts:
            - {name: state, mountPath: /state}
            - {name: tmp, mountPath: /tmp}
            - {name: home, mountPath: /home/provgate, readOnly: true}
            - {name: tokens, mountPath: /secrets/tokens, readOnly: true}
            - {name: tls, mountPath: /secrets/tls, readOnly: true}
      volumes:
        - {name: state, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - {name: home, secret: {secretName: provgate-sources, optional: true}}
        - {name: tokens, secret: {secretName: provgate-tokens}}
        - {name: tls, secret: {secretName: provgate-tls}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: provgate, namespace: provgate}
spec:
  minAvailable: 1
  selector:
    matchLabels: {app: provgate}
---
apiVersion: v1
kind: Service
metadata: {name: provgate, namespace: provgate}
spec:
  selector: {app: provgate}
  ports:
    - {name: https, port: 443, targetPort: https}
---
apiVersion: v1
kind: Namespace
metadata:
  name: sandboxes
  labels: {pod-security.kubernetes.io/enforce: baseline} # a pod on the host's network would escape the policy
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: only-the-mirror, namespace: sandboxes}
spec:
  podSelector: {}
  policyTypes: [Egress]
  # No DNS: a resolver would carry whatever a query spells out of the cluster. Pods name the mirror in hostAliases.
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: provgate}
          podSelector:
            matchLabels: {app: provgate}
      ports:
        - {protocol: TCP, port: 8443}

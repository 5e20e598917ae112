# The gateway as a native sidecar (Kubernetes 1.29 or later) of a service called `checkout`, on PostgreSQL.
# Put in your two images and your policy, and make the Secret as docs/deploying.md shows.
apiVersion: v1
kind: ConfigMap
metadata:
  name: checkout-seawall
data:
  seawall.yaml: |
    resilience:
      dependencies:
        payment:
          url: https://pay.example/v1
          headers: {Authorization: "Bearer ${file:/run/secrets/seawall/pay-token}"}
          timeout: 5s
          deadline: 15s
          operations:
            charge:
              match: POST /charges
              reconcile:
                lookup: GET /charges/by-key/{key}
                applied: {status: 200, json: {/state: [captured, authorized]}}
                notApplied: {status: 404}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: checkout
spec:
  replicas: 2
  selector:
    matchLabels: {app: checkout}
  template:
    metadata:
      labels: {app: checkout}
    spec:
      # The service stops first, in 30 s. The gateway may then need `deadline`, one `timeout` and 30 s more.
      terminationGracePeriodSeconds: 90
      automountServiceAccountToken: false
      initContainers:
        - name: seawall
          image: seawall:0.1.0
          # This makes it a sidecar, which starts before the service and stops after it, so it needs no `drainDelay`.
          restartPolicy: Always
          args: [serve]
          env:
            - {name: SEAWALL_CONFIG, value: /etc/seawall/seawall.yaml}
            - {name: SEAWALL_LISTEN, value: "127.0.0.1:7400"}
            # Probes and scrapes come to the pod's address.
            - {name: SEAWALL_ADMIN, value: "0.0.0.0:7401"}
            # The default is one for each core of the machine.
            - {name: SEAWALL_WORKERS, value: "2"}
            - name: SEAWALL_STORE
              valueFrom:
                secretKeyRef: {name: checkout-seawall, key: store}
            - name: SEAWALL_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: {name: checkout-seawall, key: admin-token}
          ports:
            - {name: seawall-admin, containerPort: 7401}
          startupProbe:
            httpGet: {path: /readyz, port: 7401}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /readyz, port: 7401}
            periodSeconds: 5
            timeoutSeconds: 3
          # Patient, since a restart can leave the writes in flight unknown.
          livenessProbe:
            httpGet: {path: /healthz, port: 7401}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # A starting point: memory grows with the number and size of the bodies in flight.
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          # Whole folders, since a `subPath` mount gets no updates and so would never reload.
          volumeMounts:
            - {name: seawall-policy, mountPath: /etc/seawall, readOnly: true}
            - {name: seawall-secrets, mountPath: /run/secrets/seawall, readOnly: true}
      containers:
        - name: checkout
          image: checkout:1.0.0
          env:
            - {name: PAYMENT_URL, value: "http://127.0.0.1:7400/payment"}
      volumes:
        - name: seawall-policy
          configMap: {name: checkout-seawall}
        - name: seawall-secrets
          secret:
            secretName: checkout-seawall
            items:
              - {key: pay-token, path: pay-token}

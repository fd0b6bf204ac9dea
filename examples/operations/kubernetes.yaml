# The service in docs/operating.md. Replace the image with yours, and make the live page's token first:
#   kubectl create secret generic checkout --from-literal=page-token="$(openssl rand -hex 16)"
apiVersion: v1
kind: ConfigMap
metadata:
  name: checkout
data:
  resilience.yaml: |
    resilience:
      payments:
        timeout: 3s
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: checkout
spec:
  replicas: 3
  selector:
    matchLabels:
      app: checkout
  template:
    metadata:
      labels:
        app: checkout
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9000"
        prometheus.io/path: /metrics
    spec:
      # Draining (10 s) plus the HTTP server's wait for running requests (20 s), with some to spare.
      terminationGracePeriodSeconds: 35
      volumes:
        - name: settings
          configMap:
            name: checkout
      containers:
        - name: checkout
          image: example.com/checkout:1.0.0
          ports:
            - name: http
              containerPort: 3000
            # Metrics, /healthz and the live page. The Service leaves it out: use `kubectl port-forward POD 9000`.
            - name: internal
              containerPort: 9000
          # The whole folder, since Kubernetes never updates a file that is mounted with subPath.
          volumeMounts:
            - name: settings
              mountPath: /etc/checkout
              readOnly: true
          env:
            - name: PORT
              value: "3000"
            - name: INTERNAL_PORT
              value: "9000"
            - name: SETTINGS_FILE
              value: /etc/checkout/resilience.yaml
            - name: PAGE_TOKEN
              valueFrom:
                secretKeyRef:
                  name: checkout
                  key: page-token
            # Below the memory limit, which also has to hold buffers and sockets. Worker processes do not inherit it.
            - name: NODE_OPTIONS
              value: --max-old-space-size=384
          # The outermost bulkhead: a runaway instance cannot starve its neighbours.
          # This memory is for a service with no worker pool. With one, set maxThreads and memoryLimitMb, and add
          # 2 x memoryLimitMb + 134 for each worker: two workers of 128 MB need 780Mi more.
          resources:
            requests:
              cpu: 500m
              memory: 512Mi
            # Throttling shows up as event-loop delay, so leave room above one core for the garbage collector.
            limits:
              cpu: "2"
              memory: 512Mi
          startupProbe:
            httpGet:
              path: /livez
              port: http
            periodSeconds: 1
            failureThreshold: 60
          # Fails only if the process cannot answer at all. Patient, since a restart does not cure overload.
          livenessProbe:
            httpGet:
              path: /livez
              port: http
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          # The timeout is above Health's checkTimeout (500 ms).
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 3
            timeoutSeconds: 2
            failureThreshold: 2
---
apiVersion: v1
kind: Service
metadata:
  name: checkout
spec:
  selector:
    app: checkout
  ports:
    - name: http
      port: 80
      targetPort: http

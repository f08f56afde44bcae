# Two machines with one GPU each. Needs shared-volume.yaml, Kubernetes 1.29 or later, and the workers' secret:
#
#   openssl rand -hex 32 | kubectl create secret generic resnet-workers --from-file=secret=/dev/stdin
#
# For more workers, raise completions and parallelism, and add their addresses to TF_CONFIG.
apiVersion: v1
kind: Service
metadata:
  name: resnet-workers
spec:
  clusterIP: None # gives each pod the name JOB-INDEX.SERVICE
  publishNotReadyAddresses: true
  selector: {batch.kubernetes.io/job-name: resnet-workers}
  ports:
    - {name: workers, port: 2222}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: resnet-workers
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 20 # counts every pod: when one worker dies, the others exit with 1, and all are replaced
  podReplacementPolicy: Failed # a run takes one writer, so wait for the old pod to end
  podFailurePolicy:
    rules:
      - action: Ignore # preempted or drained
        onPodConditions:
          - type: DisruptionTarget
            status: "True"
      - action: Ignore # stopped cleanly, by SIGTERM to any worker
        onExitCodes: {operator: In, values: [143]}
      - action: FailJob # wrong usage, which no retry mends
        onExitCodes: {operator: In, values: [2]}
  template:
    metadata:
      annotations: {sidecar.istio.io/inject: "false"}
    spec:
      subdomain: resnet-workers
      restartPolicy: Never
      terminationGracePeriodSeconds: 120 # one step and one checkpoint
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: train
          image: graphtrain:gpu # push the image, and name it here
          args: [--model, resnet, --epochs, "10", --data, fashion-mnist, --logdir, /runs/resnet-workers]
          env:
            # Kubernetes would add this one last, and $(...) sees only those above it.
            - name: JOB_COMPLETION_INDEX
              valueFrom:
                fieldRef: {fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"}
            - name: TF_CONFIG
              value: >-
                {"cluster": {"worker": ["resnet-workers-0.resnet-workers:2222", "resnet-workers-1.resnet-workers:2222"]},
                "task": {"type": "worker", "index": $(JOB_COMPLETION_INDEX)}}
            - name: GRAPHTRAIN_SECRET
              valueFrom:
                secretKeyRef: {name: resnet-workers, key: secret}
            - {name: GRAPHTRAIN_DEVICE, value: gpu}
            - {name: GRAPHTRAIN_CHECKPOINT_EVERY, value: 5m}
            - {name: GRAPHTRAIN_LOG_FORMAT, value: json}
          ports:
            - {name: workers, containerPort: 2222}
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {nvidia.com/gpu: 1}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: runs, mountPath: /runs}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: runs
          persistentVolumeClaim: {claimName: graphtrain-shared-runs}
        - name: tmp
          emptyDir: {}

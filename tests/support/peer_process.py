"""stanli's gradients from a process of its own, since some odd programs crash it."""

import json
import subprocess
import sys


class Peer:
    def __init__(self):
        self.process = None

    def gradients(self, code, data, points):
        """The log density and gradient at each point, or None if stanli cannot give them."""
        if self.process is None or self.process.poll() is not None:
            self.close()
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            self.process = subprocess.Popen([sys.executable, __file__], **pipes)
        request = json.dumps([code, data, points], default=lambda array: array.tolist())
        print(request, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer:
            self.close()
        return json.loads(answer or "null")

    def close(self):
        if self.process:
            self.process.communicate()
            self.process = None


if __name__ == "__main__":
    import stanli

    for line in sys.stdin:
        code, data, points = json.loads(line)
        try:
            model = stanli.Model(stan_code=code, data=data)
            answer = [model.log_prob_grad(q) for q in points]
        except RuntimeError:
            answer = None
        print(json.dumps(answer, default=lambda array: array.tolist()), flush=True)

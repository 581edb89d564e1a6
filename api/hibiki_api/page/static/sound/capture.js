// An audio worklet that hands on the microphone's sound, a frame of PCM16 at a time.

const { AudioWorkletProcessor, registerProcessor } = globalThis;

class Capture extends AudioWorkletProcessor {
  filled = 0;

  constructor({ processorOptions }) {
    super();
    this.frame = new Int16Array(processorOptions.frameSamples);
  }

  process([[samples = []]]) {
    for (const sample of samples) {
      this.frame[this.filled++] = Math.round(32767 * Math.max(-1, Math.min(sample, 1)));
      if (this.filled === this.frame.length) {
        this.port.postMessage(this.frame);
        this.filled = 0;
      }
    }
    return true;
  }
}

registerProcessor("capture", Capture);

// The microphone and the speakers of a live session, both as PCM16 at 24 kHz.

const SAMPLE_RATE = 24_000;
const FRAME_SAMPLES = 1920;
const FRAME_SECONDS = FRAME_SAMPLES / SAMPLE_RATE;
// -50 dBFS.
const SILENT_PEAK = 104;
// A pause may be cut down to this, and only while more than this waits to be played.
const SHORTEST_PAUSE_FRAMES = 3;
// The service raises quiet speech itself, and the model hears through noise.
const CONSTRAINTS = { echoCancellation: true, noiseSuppression: false, autoGainControl: false };

export class SoundCard {
  #context = new AudioContext({ sampleRate: SAMPLE_RATE });
  #stream;
  #frames;
  #playedUntil = 0;
  #silentFrames = 0;

  /** Asks the user for the microphone. `onLost` is called if it is unplugged. */
  async open(onLost) {
    await this.#context.audioWorklet.addModule(new URL("capture.js", import.meta.url));
    this.#stream = await navigator.mediaDevices.getUserMedia({ audio: CONSTRAINTS });
    for (const track of this.#stream.getTracks()) track.onended = onLost;
    const capture = new AudioWorkletNode(this.#context, "capture", {
      numberOfOutputs: 0,
      channelCount: 1,
      channelCountMode: "explicit",
      processorOptions: { frameSamples: FRAME_SAMPLES },
    });
    this.#frames = capture.port;
    this.#context.createMediaStreamSource(this.#stream).connect(capture);
  }

  /** Hands on every frame since `open`: a port keeps its messages until it has a handler. */
  listen(onFrame) {
    this.#frames.onmessage = ({ data }) => onFrame(data);
  }

  stopListening() {
    for (const track of this.#stream?.getTracks() ?? []) track.stop();
  }

  /** Queues whole frames. After a burst of them, it catches up in the pauses. */
  play(samples) {
    for (let start = 0; start < samples.length; start += FRAME_SAMPLES) {
      const frame = samples.subarray(start, start + FRAME_SAMPLES);
      const silent = frame.every((sample) => Math.abs(sample) < SILENT_PEAK);
      this.#silentFrames = silent ? this.#silentFrames + 1 : 0;
      const waiting = this.#secondsWaiting / FRAME_SECONDS;
      if (Math.min(this.#silentFrames, waiting) <= SHORTEST_PAUSE_FRAMES) this.#schedule(frame);
    }
  }

  /** Lets go of the microphone now, and of the speakers once they have played what is queued. */
  close({ atOnce }) {
    this.stopListening();
    setTimeout(() => this.#context.close(), atOnce ? 0 : 1000 * this.#secondsWaiting + 200);
  }

  get #secondsWaiting() {
    return Math.max(this.#playedUntil - this.#context.currentTime, 0);
  }

  #schedule(frame) {
    const buffer = new AudioBuffer({ length: frame.length, sampleRate: SAMPLE_RATE });
    buffer.copyToChannel(
      Float32Array.from(frame, (sample) => sample / 32768),
      0,
    );
    const source = new AudioBufferSourceNode(this.#context, { buffer });
    source.connect(this.#context.destination);
    // After a stall, a frame's worth of slack keeps the next late one from being heard as a click.
    if (!this.#secondsWaiting) this.#playedUntil = this.#context.currentTime + FRAME_SECONDS;
    source.start(this.#playedUntil);
    this.#playedUntil += buffer.duration;
  }
}

// The players of a listening card. Its clips share one clock, so that switching keeps the playback position.
"use strict";

/** One clip of a card. */
class Track {
  constructor(element) {
    this.element = element;
    this.audio = element.querySelector("audio");
    this.button = element.querySelector(".play");
    this.spectrogram = element.querySelector(".spectrogram");
    this.warning = element.querySelector(".unplayable");
    this.url = this.audio.src;
    this.seconds = Number(element.dataset.seconds);
    this.clock = element.dataset.clock;
  }

  /** Resolves when the clip can play from any position. */
  load() {
    return (this.loading ??= this.#load());
  }

  async #load() {
    // A browser cannot seek in a file from a server that sends only whole files, as `python -m http.server` does.
    if (location.protocol !== "file:") {
      const response = await fetch(this.url);
      this.audio.src = URL.createObjectURL(await response.blob());
    }
    this.audio.preload = "auto";
    this.audio.load();
    await new Promise((resolve, reject) => {
      this.audio.addEventListener("loadedmetadata", resolve, { once: true });
      this.audio.addEventListener("error", reject, { once: true });
    });
  }

  showTime(time) {
    const clampedTime = Math.min(time, this.seconds);
    this.spectrogram.style.setProperty("--played", `${(100 * clampedTime) / this.seconds}%`);
    this.spectrogram.setAttribute("aria-valuenow", clampedTime.toFixed(1));
  }
}

class Player {
  static active = null; // only one card plays at a time

  constructor(card) {
    this.card = card;
    this.tracks = [...card.querySelectorAll(".track[data-seconds]")].map((element) => new Track(element));
    this.times = { mixture: 0, own: 0 }; // by clock: the enrollment has its own
    this.currentTrack = this.tracks[0];
    this.isPlaying = false;
    this.lastRequestId = 0;

    for (const track of this.tracks) {
      track.button.addEventListener("click", () => this.toggle(track));
      track.spectrogram.addEventListener("click", (event) => {
        const { left, width } = track.spectrogram.getBoundingClientRect();
        track.button.focus({ preventScroll: true });
        this.selectTrack(track, true, (track.seconds * (event.clientX - left)) / width);
      });
      track.audio.addEventListener("ended", () => track === this.currentTrack && this.selectTrack(track, false, 0));
      track.audio.addEventListener(
        "error",
        () => track === this.currentTrack && this.isPlaying && this.showPlaybackError(track),
      );
    }
    card.addEventListener("keydown", (event) => this.handleKeydown(event));
  }

  toggle(track) {
    this.selectTrack(track, !(this.isPlaying && track === this.currentTrack));
  }

  /** Make `track` the current one, playing or not, at `time` or else at the time of its clock. */
  async selectTrack(track, isPlaying, time) {
    const requestId = ++this.lastRequestId;
    this.syncClock();
    this.currentTrack.audio.pause();
    if (isPlaying && Player.active !== this) Player.active?.selectTrack(Player.active.currentTrack, false);
    if (isPlaying) Player.active = this;
    this.times[track.clock] = Math.max(0, time ?? this.times[track.clock]);
    if (isPlaying && this.times[track.clock] >= track.seconds) this.times[track.clock] = 0;
    Object.assign(this, { currentTrack: track, isPlaying });
    this.render();
    if (!isPlaying) return;

    try {
      for (const other of this.tracks) other.load().catch(() => {}); // so that a switch has no gap
      await track.load();
      if (requestId !== this.lastRequestId) return;
      track.audio.currentTime = this.times[track.clock];
      await track.audio.play();
      track.warning.hidden = true;
      this.animateCursors(requestId);
    } catch {
      if (requestId === this.lastRequestId) this.showPlaybackError(track); // or else a later switch interrupted this one
    }
  }

  /** Stop, and show that `track` cannot be played. Its button retries. */
  showPlaybackError(track) {
    track.loading = null;
    track.warning.hidden = false;
    this.selectTrack(track, false);
  }

  handleKeydown(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const focusedTrack = this.tracks.find((track) => track.element.contains(event.target));
    const trackOffset = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    const secondsOffset = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!focusedTrack || !(trackOffset || secondsOffset)) return;
    event.preventDefault();
    if (trackOffset) {
      const next = this.tracks[this.tracks.indexOf(focusedTrack) + trackOffset] ?? focusedTrack;
      next.button.focus();
      this.selectTrack(next, this.isPlaying);
    } else {
      this.syncClock();
      this.selectTrack(
        focusedTrack,
        this.isPlaying,
        Math.min(this.times[focusedTrack.clock] + secondsOffset, focusedTrack.seconds),
      );
    }
  }

  syncClock() {
    if (!this.currentTrack.audio.paused) this.times[this.currentTrack.clock] = this.currentTrack.audio.currentTime;
  }

  /** Move the cursors for as long as the clip that `requestId` started plays. */
  animateCursors(requestId) {
    if (requestId !== this.lastRequestId) return;
    this.syncClock();
    this.render();
    requestAnimationFrame(() => this.animateCursors(requestId));
  }

  render() {
    this.card.classList.add("started");
    for (const track of this.tracks) {
      track.element.classList.toggle("current", track === this.currentTrack);
      track.button.setAttribute("aria-pressed", this.isPlaying && track === this.currentTrack);
      track.showTime(this.times[track.clock]);
    }
  }
}

for (const card of document.querySelectorAll(".card:has(.track[data-seconds])")) new Player(card);

// Each person's history and blink count, and the picker that selects whose values the page shows.

/** @import { Face, Result } from "./asmtrack.js" */
import { getFaceColor } from "./asmtrack.js";
import { appendRadio } from "./dom.js";

export const HISTORY_SECONDS = 8;
const DROPOUT_SECONDS = 3; // an automatic selection outlasts a dropout this long
const MAX_PERSON_COUNT = 256;

/**
 * @typedef {object} Person
 * @property {number} id
 * @property {Face | undefined} face Undefined while out of view.
 * @property {number} lastSeenTime
 * @property {{ time: number, face?: Omit<Face, "mesh"> }[]} history No face marks a dropout.
 * @property {number} blinkCount
 * @property {number} lastBlinkDuration
 * @property {HTMLInputElement} radio
 */

export class People {
  /** @type {Person | undefined} */ selected;
  /** @type {Map<number, Person>} */ #people = new Map();
  #isUserSelection = false;
  #container;

  /** @param {HTMLElement} container @param {() => void} onSelect */
  constructor(container, onSelect) {
    this.#container = container;
    // Unlike "change", this also fires for the radio that was selected automatically.
    container.onclick = ({ target }) => {
      if (!(target instanceof HTMLInputElement)) return;
      this.selected = this.#people.get(Number(target.value));
      this.#isUserSelection = true;
      onSelect();
    };
  }

  /** Ids restart with each connection. */
  reset() {
    this.#people.clear();
    this.#container.replaceChildren();
    this.selected = undefined;
    this.#isUserSelection = false;
  }

  /** @param {Result} result */
  update({ faces, timestamp }) {
    const selectedFaceId = this.selected?.face?.id;
    for (const person of this.#people.values()) person.face = undefined;
    const visible = faces.map((face) => this.#recordFace(face, timestamp));
    // The tracker can revise a new face's person_id, once it recognizes the person.
    this.selected = visible.find(({ face }) => face?.id === selectedFaceId) ?? this.selected;
    const isPresent = (/** @type {Person} */ person) => timestamp - person.lastSeenTime <= DROPOUT_SECONDS;
    if (visible.length && !this.#isUserSelection && !(this.selected && isPresent(this.selected))) {
      this.selected = visible[0];
    }
    if (this.selected) this.selected.radio.checked = true;
    for (const person of this.#people.values()) {
      if (!person.face && person.history.at(-1)?.face) person.history.push({ time: timestamp });
      while (person.history[0]?.time < timestamp - HISTORY_SECONDS) person.history.shift();
      const label = /** @type {HTMLElement} */ (person.radio.parentElement);
      const isListed =
        isPresent(person) || person === this.selected || person.radio === document.activeElement;
      label.hidden = !isListed;
      label.classList.toggle("absent", !person.face);
      if (!isListed && this.#people.size > MAX_PERSON_COUNT) {
        this.#people.delete(person.id);
        label.remove();
      }
    }
  }

  /** @param {Face} face @param {number} time */
  #recordFace(face, time) {
    const person = this.#people.get(face.person_id) ?? this.#addPerson(face);
    person.face = face;
    person.lastSeenTime = time;
    const { mesh, ...values } = face;
    person.history.push({ time, face: values });
    for (const { duration } of face.events) {
      person.blinkCount += 1;
      person.lastBlinkDuration = duration;
    }
    return person;
  }

  /** @param {Face} face */
  #addPerson(face) {
    const id = face.person_id;
    const radio = appendRadio(this.#container, "person", `${id}`, `Person ${id}`);
    radio.parentElement?.style.setProperty("--marker", getFaceColor(face));
    /** @type {Person} */
    const person = { id, face, radio, lastSeenTime: 0, history: [], blinkCount: 0, lastBlinkDuration: 0 };
    this.#people.set(id, person);
    return person;
  }
}

// The data directory. Paths are relative to it and use `/`; the empty path is the directory itself.
//
// Nothing survives a power cut until it is synced: a file's contents by `sync`, and the creation, renaming
// or removal of a name by `syncDirectory` on its parent.

export interface File {
  /** Returns fewer bytes than asked for only at the end of the file. */
  read(position: number, length: number): Promise<Buffer>;

  /** Writes all the chunks, one after another. */
  write(position: number, chunks: readonly Uint8Array[]): Promise<void>;

  size(): Promise<number>;
  truncate(size: number): Promise<void>;
  sync(): Promise<void>;
  close(): Promise<void>;
}

export interface Disk {
  /** Opens an existing file for reading and writing. */
  open(path: string): Promise<File>;

  /** Creates an empty file, in place of any that is there. */
  create(path: string): Promise<File>;

  /** Like `create`, but each write to the file includes its `sync`. */
  createFlushing(path: string): Promise<File>;

  /** The names in a directory, sorted. None if there is no such directory. */
  list(path: string): Promise<string[]>;

  /** Does nothing if the directory exists. Its parent must. */
  makeDirectory(path: string): Promise<void>;

  rename(from: string, to: string): Promise<void>;

  /** Removes a file, or a directory with all in it. Does nothing if there is neither. */
  remove(path: string): Promise<void>;

  syncDirectory(path: string): Promise<void>;

  /** Of the file system that the directory is on. */
  space(): Promise<{ freeBytes: number; totalBytes: number }>;
}

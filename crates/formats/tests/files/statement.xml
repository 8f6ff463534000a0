<?xml version="1.0" encoding="UTF-8"?>
<Document xmlns="urn:iso:std:iso:20022:tech:xsd:camt.053.001.08">
  <BkToCstmrStmt>
    <Stmt>
      <Id>S-12</Id><ElctrncSeqNb>12</ElctrncSeqNb>
      <Acct><Id><IBAN>DE89370400440532013000</IBAN></Id></Acct>
      <Bal>
        <Tp><CdOrPrtry><Cd>PRCD</Cd></CdOrPrtry></Tp>
        <Amt Ccy="EUR">5</Amt><CdtDbtInd>DBIT</CdtDbtInd><Dt><Dt>2027-01-03</Dt></Dt>
      </Bal>
      <Bal>
        <Tp><CdOrPrtry><Cd>CLBD</Cd></CdOrPrtry></Tp>
        <Amt Ccy="EUR">75.00</Amt><CdtDbtInd>CRDT</CdtDbtInd><Dt><Dt>2027-01-05</Dt></Dt>
      </Bal>
      <TxsSummry><TtlNtries><NbOfNtries>4</NbOfNtries><Sum>140.50</Sum></TtlNtries></TxsSummry>
      <Ntry>
        <Amt Ccy="EUR">100.000</Amt><CdtDbtInd>CRDT</CdtDbtInd><Sts><Cd>BOOK</Cd></Sts>
        <BookgDt><DtTm>2027-01-04T23:30:00-05:00</DtTm></BookgDt>
        <NtryDtls><TxDtls>
          <Refs><EndToEndId>THEIR-OWN-ID</EndToEndId></Refs>
          <Amt Ccy="USD">108.00</Amt><CdtDbtInd>CRDT</CdtDbtInd>
          <RltdPties>
            <Dbtr><Pty><Nm>Example &amp; Sons</Nm></Pty></Dbtr>
            <DbtrAcct><Id><IBAN>NL91ABNA0417164300</IBAN></Id></DbtrAcct>
            <Cdtr><Pty><Nm>Example GmbH</Nm></Pty></Cdtr>
          </RltdPties>
          <RmtInf>
            <Ustrd>Invoice 7</Ustrd><Ustrd>thank you</Ustrd>
            <Strd><CdtrRefInf><Ref>RF18539007547034</Ref></CdtrRefInf></Strd>
          </RmtInf>
        </TxDtls></NtryDtls>
      </Ntry>
      <Ntry>
        <Amt Ccy="EUR">30.00</Amt><CdtDbtInd>DBIT</CdtDbtInd><Sts><Cd>BOOK</Cd></Sts>
        <BookgDt><Dt>2027-01-04</Dt></BookgDt>
        <NtryDtls>
          <Btch><PmtInfId>RUN-1</PmtInfId></Btch>
          <TxDtls><Refs><EndToEndId>WAGE-1</EndToEndId></Refs><Amt Ccy="EUR">10.00</Amt></TxDtls>
          <TxDtls><Refs><EndToEndId>WAGE-2</EndToEndId></Refs><Amt Ccy="EUR">19.00</Amt></TxDtls>
        </NtryDtls>
        <AddtlNtryInf>Payroll</AddtlNtryInf>
      </Ntry>
      <Ntry>
        <Amt Ccy="EUR">10.00</Amt><CdtDbtInd>CRDT</CdtDbtInd><RvslInd>true</RvslInd>
        <Sts><Cd>BOOK</Cd></Sts><ValDt><Dt>2027-01-05</Dt></ValDt>
        <NtryDtls><TxDtls>
          <Refs><EndToEndId>PAY-9</EndToEndId></Refs>
          <RltdPties>
            <Dbtr><Pty><Nm>Example GmbH</Nm></Pty></Dbtr>
            <Cdtr><Pty><Nm>Example Supplies</Nm></Pty></Cdtr>
          </RltdPties>
        </TxDtls></NtryDtls>
        <AddtlNtryInf>Returned</AddtlNtryInf>
      </Ntry>
      <Ntry>
        <Amt Ccy="EUR">.50</Amt><CdtDbtInd>DBIT</CdtDbtInd><Sts><Cd>PDNG</Cd></Sts>
      </Ntry>
    </Stmt>
  </BkToCstmrStmt>
</Document>
